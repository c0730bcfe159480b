"""One URL to fetch, in a form that can be sent to another machine."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from datafactory.ingest.download.copies import Need, Slot
from datafactory.ingest.download.hosts import Host

if TYPE_CHECKING:
    from datafactory.ingest.download.client import Client
    from datafactory.ingest.download.playlists import Entry

Found: TypeAlias = "tuple[str, bool] | list[Entry]"
"""The copy's path and whether it is new, or a playlist's videos."""


@dataclass(frozen=True)
class Request:
    slot: Slot
    need: Need
    url: str = field(repr=False)
    entry: dict[str, Any] | None = field(repr=False)
    cookies: str | None = field(repr=False)

    def run(self, client: "Client", host: Host, on_bytes: Callable[[int, int], None]) -> Found:
        from datafactory.ingest.download.fetching import Fetch  # loads yt-dlp

        return Fetch(client, host, self.slot, self.need, self.url, self.entry, on_bytes).run()


@dataclass(frozen=True)
class Elsewhere:
    """Other machines that run requests. `run` is called from up to `at_once` threads, and raises as `Fetch` does."""

    run: Callable[[Request, Host, Callable[[int, int], None]], Found]
    at_once: int
