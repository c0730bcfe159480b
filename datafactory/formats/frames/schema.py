"""The columns of a frame table, and the name of the file that lists its episodes."""

import pyarrow as pa

EPISODES = "episodes.parquet"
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


def column_types(schema: pa.Schema) -> dict[str, str]:
    return {field.name: str(field.type) for field in schema}
