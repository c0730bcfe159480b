"""Download URLs in the background, each one once, and hand them over as they finish."""

from collections.abc import Callable, Generator, Sequence
from pathlib import Path

from datafactory.ingest.download.cookies import read_cookies
from datafactory.ingest.download.copies import Download, Need, Slot, stored_playlist
from datafactory.ingest.download.queue import Pool
from datafactory.ingest.download.request import Elsewhere
from datafactory.urls import public_url, url_key

__all__ = ["Download", "already_downloaded", "download"]


def already_downloaded(
    url: str, folder: Path, *, short_edge: int | None, audio: bool = False, or_smaller: bool = False
) -> list[Download] | None:
    """What we have of the URL, with no network. A playlist's items that we lack come with an `error`."""
    need = Need(short_edge, audio)
    if path := Slot(folder, url_key(url)).find(need, or_smaller=or_smaller):
        return [Download(url, 0, public_url(url), path)]
    return stored_playlist(url, folder, need, "not downloaded yet", or_smaller)


def download(
    urls: Sequence[str],
    folder: Path,
    *,
    short_edge: int | None,
    cookies: Path | None = None,
    audio: bool = False,
    captions: tuple[str, ...] = (),
    on_progress: Callable[[int, int], None] | None = None,
    exclude: Callable[[str], str | None] | None = None,
    elsewhere: Callable[[], Elsewhere | None] = lambda: None,
) -> Generator[list[Download], None, None]:
    """Yield batches of finished downloads: first what is on disk, then at least one batch every half second.

    With `short_edge`, the URLs are videos or playlists, and otherwise plain files. A playlist's items come
    once it has been listed again. `on_progress(bytes_done, bytes_total)` runs in the caller's thread, and
    its total counts the transfers that have begun. An item of a playlist is not fetched if `exclude` gives
    a reason for its URL, and that reason is its `error`. Close the generator to stop. If there is
    anything to fetch, `elsewhere` may give other machines to do it.
    """
    need = Need(short_edge, audio, captions)
    copies = {url: Slot(folder, url_key(url)).complete(need) for url in urls}
    ready = [Download(url, 0, public_url(url), path) for url, path in copies.items() if path]
    if len(ready) == len(copies):
        yield ready
        return
    pool = Pool(folder, need, read_cookies(cookies) if cookies else None, exclude, elsewhere())
    try:
        pool.start([url for url, path in copies.items() if not path])
        yield ready
        while not pool.finished:
            batch = pool.collect()
            if on_progress:
                on_progress(pool.bytes_done, pool.bytes_total)
            yield batch
    finally:
        pool.close()
