"""The settings of `kind: video`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from datafactory.config.curation import CuratedConfig, EpisodeFilter
from datafactory.config.dataset import Number, Whole
from datafactory.config.sources import Sources


class VideoConfig(CuratedConfig):
    """Videos to Lance tables of JPEG frames."""

    KIND_MODULE = "datafactory.kinds.video.steps"
    WORKER_MODULE = "datafactory.kinds.video.pieces"

    kind: Literal["video"] = "video"
    sources: Sources
    """Files, folders, globs, URLs, a .txt of them, or tables."""
    fps: Annotated[Number, Field(ge=0.001, le=1000)] = 15.0
    """Frames to store for each second of video."""
    short_edge: Annotated[Whole, Field(ge=8, le=4320)] = 384
    """Pixels on the shorter side of a stored frame."""
    jpeg_quality: Annotated[Whole, Field(ge=1, le=100)] = 90
    episode_frames: Annotated[Whole, Field(ge=1, le=1_000_000)] = 128
    """Consecutive frames in an episode."""
    min_episode_frames: Annotated[Whole, Field(ge=1)] = Field(
        default_factory=lambda settings: settings.get("episode_frames", 128)
    )
    """The shortest episode to keep. Follows `episode_frames`; lower it to keep short clips and tails."""
    labels: Annotated[Literal["none", "folders"], BeforeValidator(lambda value: value or "none")] = "none"
    """`folders` labels each video by the folder it is in. A manifest's label column wins."""
    decoder: Literal["pyav", "decord"] = "pyav"
    """`decord` stores the published recipe's exact bytes, at the recipe's speed."""
    filter: Annotated[EpisodeFilter, BeforeValidator(lambda value: value or {})] = EpisodeFilter()
    """Which episodes to leave out, by their quality signals."""

    @model_validator(mode="after")
    def _minimum_fits(self) -> Self:
        if self.min_episode_frames > self.episode_frames:
            raise ValueError(
                f"min_episode_frames ({self.min_episode_frames}) is above episode_frames "
                f"({self.episode_frames}). Lower it, or leave it out."
            )
        return self
