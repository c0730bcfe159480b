"""The columns of the two kinds of video table, and the name of the file that lists their episodes."""

import pyarrow as pa

EPISODES = "episodes.parquet"
STEP_STATISTICS = "steps/statistics.json"
SCHEMA = pa.schema(
    {
        "episode_idx": pa.int32(),
        "step_idx": pa.int32(),
        "frame": pa.binary(),
        "h": pa.int16(),
        "w": pa.int16(),
        "label": pa.int16(),
    }
)
MP4_SCHEMA = pa.schema(
    {"episode_idx": pa.int32(), "frames": pa.int32(), "video": pa.large_binary()}
    | {name: SCHEMA.field(name).type for name in ("h", "w", "label")}
)
PLACES = pa.schema({"video_file": pa.string(), "video_offset": pa.int64(), "video_bytes": pa.int64()})
"""The columns of `episodes.parquet` that say where an episode's MP4 lies in the table's `data` folder."""
SCHEMAS = {"jpeg": SCHEMA, "mp4": MP4_SCHEMA}
FORMATS = {"jpeg": "frames", "mp4": "mp4"}
"""Each by the setting `storage`."""


def storage_of(schema: pa.Schema) -> str:
    return "mp4" if "video" in schema.names and "frame" not in schema.names else "jpeg"


def column_types(schema: pa.Schema) -> dict[str, str]:
    return {field.name: str(field.type) for field in schema}
