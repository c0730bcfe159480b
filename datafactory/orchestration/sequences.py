"""The assets of `kind: sequences`: one for each modality > aligned > card."""

from functools import partial

import dagster as dg

from datafactory.config.extraction import Extracted, WordVectors
from datafactory.kinds.sequences.builder import SequencesBuilder
from datafactory.orchestration import metadata
from datafactory.orchestration.assets import DatasetAssets, Output
from datafactory.orchestration.metadata import Metadata
from datafactory.report.contents import Contents

_SHARED_PASS = "The first modality to run does the work of all, so its step has their time and progress."


def assets(dataset: DatasetAssets) -> list[dg.AssetsDefinition]:
    names, videos = list(dataset.config.modalities), dataset.config.upstream
    aligned = Output(
        "aligned",
        "Segments with every modality in step, audited before they are published.",
        set(dataset.config.formats),
    )
    return [
        *(_modality_asset(dataset, name) for name in names),
        # Splits and frames are those of the published table.
        dataset.publish(
            [aligned], _aligned, deps=names + ([dg.AssetKey([videos, "lance_table"])] if videos else [])
        ),
        dataset.card(deps=["aligned"]),
    ]


def _modality_asset(dataset: DatasetAssets, name: str) -> dg.AssetsDefinition:
    modality, step, summary = (
        dataset.config.modalities[name],
        partial(_modality, name),
        f"{_summary(dataset, name)} {_SHARED_PASS}",
    )
    if not isinstance(modality, Extracted):
        return dataset.step(name, step, summary, {"file"})
    deps: list[str | dg.AssetKey] = [dg.AssetKey([modality.dataset, "raw_videos"])]
    deps += [dataset.config.words_of(modality)] if isinstance(modality, WordVectors) else []
    return dataset.step(
        name, step, f"Extracted from the videos of `{modality.dataset}`. {summary}", {"python"}, deps
    )


def _summary(dataset: DatasetAssets, name: str) -> str:
    if name == dataset.config.pivot:
        return "The pivot: other modalities are put on its rows."
    if dataset.config.reducers(name):
        return f"One row for each row of `{dataset.config.pivot or 'labels'}`, cached by content."
    return "A modality that keeps its own rows, cached by content."


def _modality(name: str, builder: SequencesBuilder) -> tuple[object, Metadata]:
    tracks, sources = builder.tracks, builder.inputs[name].sources
    facts = [own[name].facts for own in tracks.videos.values()]
    length, names = sum(each.length for each in facts), {source.name for source in sources}
    failed = [each for each in builder.failures(tracks.failures) if each.source in names]
    files = [(source.name, source.size, source.sha256[:12]) for source in sources]
    dropped = ((each.video_id, each.reason) for each in tracks.dropped if each.modality == name)
    notes = builder.from_videos.notes(name) if builder.from_videos else {}
    noted = [(video, note) for note, videos in notes.items() for video in videos]
    contents = [each.content for each in builder.inputs[name].videos.values() if each.pieces]
    return [[source.sha256 for source in sources], repr(builder.plan.rules[name]), *contents], {
        "dagster/row_count": sum(each.rows for each in facts),
        "videos": len(facts),
        "coverage (%)": round(100 * sum(each.covered for each in facts) / (length or 1), 2),
        "non-finite values": sum(each.non_finite for each in facts),
        "sources": metadata.table(["source", "bytes", "sha256"], files),
        "left out": metadata.table(["video", "reason"], dropped),
        **({"notes": metadata.table(["video", "note"], noted)} if noted else {}),
    } | ({"failures": metadata.failures(failed)} if failed else {})


def _aligned(contents: Contents) -> Metadata:
    return {"dagster/row_count": contents.receipt.counts["segments"]}
