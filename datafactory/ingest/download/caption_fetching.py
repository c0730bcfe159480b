"""Download a video's captions. Whatever goes wrong here costs only the captions."""

import os
import shutil
from pathlib import Path

from yt_dlp.utils import determine_protocol

from datafactory.errors import BadInput
from datafactory.ingest.download import captions
from datafactory.ingest.download.client import Client
from datafactory.ingest.download.copies import Slot, replace_durably
from datafactory.ingest.download.hosts import FetchError
from datafactory.ingest.download.playlists import Info
from datafactory.ingest.download.transfer import Transfer
from datafactory.urls import redact


def fetch_captions(client: Client, slot: Slot, url: str, info: Info, language: str) -> None:
    """A failure is not held against the host: sites that refuse captions for a while still serve videos."""
    folder, track = os.path.join(slot.partial, "captions"), None
    try:
        track = captions.choose_track(info, language)
        if track is None:
            captions.copy_path(slot.path, language, captions.NONE).touch()
        else:
            target = captions.copy_path(slot.path, language, f".{track['ext']}")
            replace_durably(_download(client, info, track, folder), str(target))
        captions.copy_path(slot.path, language, captions.FAILED).unlink(missing_ok=True)
    except (FetchError, BadInput) as error:
        captions.note_failure(slot.path, [language], redact(str(error), url, (track or {}).get("url") or url))
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _download(client: Client, info: Info, track: Info, folder: str) -> str:
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder)
    if track.get("data") is not None:
        (file := Path(folder, "inline")).write_text(track["data"], "utf-8")
        return str(file)
    stream = {"http_headers": info.get("http_headers") or {}, **track, "protocol": determine_protocol(track)}
    transfer = Transfer(client, stream, folder, lambda *_: None)
    try:
        return transfer.attempt()
    except FetchError as failure:
        if not failure.transient or failure.wait_seconds:
            raise
    return transfer.attempt()
