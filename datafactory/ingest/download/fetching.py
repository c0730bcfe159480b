"""Fetch one URL into its slot: a plain file, a video, or the list of a playlist's videos."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import filelock

from datafactory.ingest.download import playlists
from datafactory.ingest.download.caption_fetching import fetch_captions
from datafactory.ingest.download.captions import is_settled
from datafactory.ingest.download.client import Client
from datafactory.ingest.download.copies import Member, Need, Slot
from datafactory.ingest.download.hosts import FetchError, Host
from datafactory.ingest.download.playlists import Entry, Info
from datafactory.ingest.download.streams import Stream, choose_streams
from datafactory.ingest.download.transfer import Transfer
from datafactory.media.suffixes import VIDEO_SUFFIXES, split_suffix
from datafactory.urls import display_names, file_name, url_key


@dataclass(frozen=True)
class Fetch:
    """One URL's download. `entry` is what its playlist said of it."""

    client: Client
    host: Host
    slot: Slot
    need: Need
    url: str
    entry: Info | None
    on_bytes: Callable[[int, int], None]

    def run(self) -> tuple[str, bool] | list[Entry]:
        """The copy's path and whether it is new, or a playlist's videos. Raises `FetchError`."""
        with self._locked():
            if path := self.slot.complete(self.need):  # another process has just fetched it
                return path, False
            if self.need.short_edge is None:
                (file,) = self._transfer([{"url": self.url, "protocol": "https", "http_headers": {}}])
                return self.slot.commit(file, split_suffix(file_name(self.url))[1], None), True
            found = self.host.retry(self.url, self._look_up)
            if isinstance(found, dict):
                kept = self.slot.find(self.need)
                path = kept or self._video(found, self.need.short_edge)
                for language in self.need.captions:
                    if not is_settled(self.slot.path, language):
                        fetch_captions(self.client, self.slot, self.url, found, language)
                return path, not kept
            names = display_names(entry.url for entry in found)
            self.slot.save_members([Member(url_key(entry.url), names[entry.url]) for entry in found])
            return found

    @contextmanager
    def _locked(self) -> Iterator[None]:
        os.makedirs(self.slot.path, exist_ok=True)
        lock = filelock.FileLock(self.slot.lock)
        while not lock.is_locked:
            self.client.checkpoint()
            with suppress(filelock.Timeout):
                lock.acquire(timeout=0.2)
        try:
            yield
        finally:
            lock.release()

    def _look_up(self) -> Info | list[Entry]:
        # Some extractors look for captions only when these are set. Nothing is written.
        self.client.params.update(
            dict.fromkeys(("writesubtitles", "writeautomaticsub"), bool(self.need.captions))
        )
        with self.client.explained():
            if self.entry is None:
                info = self.client.extract_info(self.url, download=False)
            else:
                info = self.client.process_ie_result(dict(self.entry), download=False)
            if not info:
                raise FetchError("yt-dlp found no video there")
            if not playlists.is_playlist(info):
                return info
            found = list(
                {url_key(entry.url): entry for entry in playlists.entries(self.client, info)}.values()
            )
            if not found:
                raise FetchError("the playlist is empty")
            if self.entry is None:
                return found
            if len(found) == 1:
                info = self.client.process_ie_result(dict(found[0].info), download=False)
            if not info or playlists.is_playlist(info):
                raise FetchError("this item of a playlist is itself a playlist. List it in `sources`")
            return info

    def _video(self, info: Info, short_edge: int) -> str:
        if info.get("is_live") or info.get("live_status") in ("is_live", "is_upcoming"):
            raise FetchError("this is a live stream. Build again when it has ended")
        streams, quality = choose_streams(info.get("formats") or [info], short_edge, self.need.audio)
        files = self._transfer([info | stream for stream in streams])
        if len(files) == 2:
            from datafactory.ingest.download.muxing import join  # loads FFmpeg's libraries

            joined = os.path.join(self.slot.partial, "joined")
            return self.slot.commit(joined, join(files[0], files[1], joined, self.client.checkpoint), quality)
        suffixes = (f".{streams[0].get('ext')}", split_suffix(file_name(streams[0]["url"]))[1])
        return self.slot.commit(files[0], next((s for s in suffixes if s in VIDEO_SUFFIXES), ""), quality)

    def _transfer(self, streams: list[Stream]) -> list[str]:
        files: list[str] = []
        for stream in streams:
            on_bytes = partial(self._count, sum(map(os.path.getsize, files)))
            files.append(
                self.host.retry(self.url, Transfer(self.client, stream, self.slot.partial, on_bytes).attempt)
            )
        return files

    def _count(self, earlier: int, done: int, total: int) -> None:
        self.on_bytes(earlier + done, earlier + total)
