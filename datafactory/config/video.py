"""The settings of `kind: video`."""

import math
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, TypeAdapter, WrapValidator, model_validator

from datafactory.config.curation import CuratedConfig, EpisodeFilter
from datafactory.config.dataset import Number, Text, Whole
from datafactory.config.sources import Sources

Rate = Annotated[Number, Field(ge=0.001, le=1000)]
_RATE: TypeAdapter[float] = TypeAdapter(Rate)
_STEPS_TEMPLATE = re.compile(
    r"[^{}]*(\{(stem|name)\}[^{}]*)+\.(csv|tsv|json|jsonl|parquet|npy|npz)", re.IGNORECASE
)


def frames_a_second(fps: float | str) -> float:
    """The setting `fps` as a number, which is infinite for `native`."""
    return math.inf if fps == "native" else float(fps)


def _rate_or_native(value: Any, _: object) -> Any:
    """A mistake gets the message of a number, and not one for each side of the union."""
    return value if value == "native" else _RATE.validate_python(value)


def _steps_template(template: str) -> str:
    if not _STEPS_TEMPLATE.fullmatch(template):
        raise ValueError(
            f"{template!r} does not name a table for each video. Use {{stem}} or {{name}}, and end in .csv, .tsv, "
            '.json, .jsonl, .parquet, .npy or .npz, as in "{stem}.csv" or "../actions/{stem}.npy".'
        )
    return template


class VideoConfig(CuratedConfig):
    """Videos to Lance tables of JPEG frames or of MP4 files."""

    KIND_MODULE = "datafactory.kinds.video.steps"
    WORKER_MODULE = "datafactory.kinds.video.pieces"

    kind: Literal["video"] = "video"
    sources: Sources
    """Files, folders, globs, URLs, a .txt of them, or tables."""
    storage: Literal["jpeg", "mp4"] = "jpeg"
    """A JPEG for each frame, or an H.264 MP4 file for each episode, which takes about a fifth of the disk."""
    fps: Annotated[Rate | Literal["native"], WrapValidator(_rate_or_native)] = 15.0
    """Frames to store for each second of video, or `native` for all of them."""
    short_edge: Annotated[Whole, Field(ge=8, le=4320)] = 384
    """Pixels on the shorter side of a stored frame."""
    jpeg_quality: Annotated[Whole, Field(ge=1, le=100)] = 90
    mp4_crf: Annotated[Whole, Field(ge=1, le=51)] = 20
    """x264's constant rate factor. Lower is closer to the source, and 6 more halves the size."""
    episodes: Literal["fixed", "whole", "shots"] = "fixed"
    """Runs of `episode_frames`; one episode for each source or span; or runs that start again at each cut."""
    episode_frames: Annotated[Whole, Field(ge=1, le=1_000_000)] = 128
    """Consecutive frames in an episode."""
    min_episode_frames: Annotated[Whole, Field(ge=1)] = Field(
        default_factory=lambda settings: (
            1 if settings.get("episodes") == "whole" else settings.get("episode_frames", 128)
        )
    )
    """The shortest episode to keep: `episode_frames`, or 1 for whole ones. Lower it to keep short clips and tails."""
    audio: Annotated[Whole, Field(ge=1000, le=192_000)] | None = None
    """A sample rate, such as 16000, at which to keep each episode's sound."""
    steps: Annotated[Text, AfterValidator(_steps_template)] | None = None
    """A table of numbers for each video, from its folder, such as "{stem}.csv". A row is a frame or a time."""
    labels: Annotated[Literal["none", "folders"], BeforeValidator(lambda value: value or "none")] = "none"
    """`folders` labels each video by the folder it is in. A manifest's label column wins."""
    decoder: Literal["pyav", "decord"] = "pyav"
    """`decord` stores the published recipe's exact bytes, at the recipe's speed."""
    filter: Annotated[EpisodeFilter, BeforeValidator(lambda value: value or {})] = EpisodeFilter()
    """Which episodes to leave out, by their quality signals."""

    @model_validator(mode="after")
    def _settings_agree(self) -> Self:
        if self.decoder == "decord" and self.storage == "mp4":
            raise ValueError("`decoder: decord` stores the recipe's JPEGs. Leave it out to store MP4 files.")
        if self.episodes != "whole" and self.min_episode_frames > self.episode_frames:
            raise ValueError(
                f"min_episode_frames ({self.min_episode_frames}) is above episode_frames "
                f"({self.episode_frames}). Lower it, or leave it out."
            )
        return self
