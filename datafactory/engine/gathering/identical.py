"""Sources that are byte for byte the same."""

from collections.abc import Sequence

from datafactory.catalog.splits import is_training
from datafactory.engine.source import Source


def skip_leaks(sources: Sequence[Source]) -> None:
    """Of identical sources that the user put in different splits, keep those that are held out."""
    placed = [source for source in sources if source.usable and source.given_split]
    first: dict[object, Source] = {}
    for source in sorted(placed, key=lambda source: is_training(source.given_split)):
        kept = first.setdefault(source.content, source)
        if kept.given_split != source.given_split:
            source.skip(f"byte-identical to {kept.name}, which is in '{kept.given_split}'")


def skip_copies(sources: Sequence[Source]) -> None:
    """Keep one of identical sources: a held-out one, or else the first."""
    skip_leaks(sources)
    first: dict[object, Source] = {}
    for source in sources:
        if source.usable and (original := first.setdefault(source.content, source)) is not source:
            other_label = original.label and original.label != source.label
            remark = f", which is labelled '{original.label}'" if other_label else ""
            source.skip(f"byte-identical to {original.name}{remark}")
