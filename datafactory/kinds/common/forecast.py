"""What `plan` says of a filter."""

from datafactory.catalog.filters import thresholds
from datafactory.config.curation import PictureFilter
from datafactory.engine.records import Record


def filter_forecast(wanted: PictureFilter, decoded: Record) -> list[tuple[str, str]]:
    """What each threshold would drop of the items that are decoded already."""
    noun = decoded.facts["noun"]
    return [
        ("filter", f"{signal} {wording} drops {drops.sum():,} of the {len(drops):,} {noun} decoded so far")
        for signal, wording, drops in thresholds(wanted, decoded["items"])
    ]
