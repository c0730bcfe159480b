"""The assets of `kind: video`: raw_videos > episodes > lance_table > card."""

from collections import Counter

import dagster as dg

from datafactory.kinds.video.builder import VideoBuilder
from datafactory.orchestration import metadata
from datafactory.orchestration.assets import DatasetAssets, Output
from datafactory.orchestration.metadata import Metadata
from datafactory.report.contents import Contents


def assets(dataset: DatasetAssets) -> list[dg.AssetsDefinition]:
    table = Output("lance_table", "A frame table for each split, audited before it is published.", {"lance"})
    return [
        dataset.step(
            "raw_videos", metadata.gathered, "The listed videos: found, downloaded and hashed.", {"file"}
        ),
        dataset.step(
            "episodes", _episodes, "Frames as JPEGs, cached by content.", {"python"}, deps=["raw_videos"]
        ),
        dataset.publish([table], _table, deps=["episodes"]),
        dataset.card(deps=["lance_table"]),
    ]


def _episodes(builder: VideoBuilder) -> tuple[object, Metadata]:
    failed = builder.failures(builder.damage)
    whole = builder.undamaged
    counts = Counter(id(episode.video) for episode in whole)
    rows = (
        (
            each.source.name,
            round(each.survey.rate, 3),
            each.survey.stride,
            counts[id(each)],
            each.source.reason or "",
        )
        for each in builder.videos
    )
    work = Counter(source.work for source in builder.sources if source.status != "failed")
    return [(episode.key, episode.number) for episode in whole], {
        "dagster/row_count": len(whole),
        "computed": work["computed"],
        "reused": work["reused"],
        "failed": len(failed),
        "sources": metadata.table(["source", "rate", "stride", "episodes", "left out because"], rows),
        "failures": metadata.failures(failed),
    }


def _table(contents: Contents) -> Metadata:
    counts = contents.receipt.counts
    return {"dagster/row_count": counts["frames"], "episodes": counts["episodes"]}
