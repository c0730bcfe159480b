"""Datasets that are defined in Python. They take the keys and values of the YAML file, as keyword arguments."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

from pydantic import ValidationError

from datafactory.config.dataset import DatasetConfig
from datafactory.config.document import Settings
from datafactory.config.images import ImagesConfig
from datafactory.config.sequences import SequencesConfig
from datafactory.config.video import VideoConfig
from datafactory.errors import ConfigError
from datafactory.storage.bucket.path import BucketPath

if TYPE_CHECKING:
    from datafactory.dataset import Dataset

Location = str | os.PathLike[str]
Block = Mapping[str, Any]
"""What is `key: value` pairs in YAML."""
Check = str | Callable[["Dataset"], object]


class _Common(TypedDict, total=False):
    exclude: Location | Iterable[Location]
    classes: Location | Sequence[str] | None
    splits: Mapping[str, float]
    seed: int
    max_failed: int
    checks: Check | Sequence[Check]
    schedule: str | None
    timezone: str
    watch: bool
    cookies: Location | None


class _Pictures(_Common, total=False):
    labels: Literal["folders", "none"] | None
    filter: Block | None
    duplicates: Literal["group", "drop", "ignore"]


class VideoSettings(_Pictures, total=False):
    storage: Literal["jpeg", "mp4"]
    fps: float | Literal["native"]
    mp4_crf: int
    episodes: Literal["fixed", "whole", "shots"]
    steps: str | None
    audio: int | None
    short_edge: int
    jpeg_quality: int
    episode_frames: int
    min_episode_frames: int
    decoder: Literal["pyav", "decord"]


class ImagesSettings(_Pictures, total=False):
    boxes: Location | Mapping[str, Location] | None
    box_columns: Mapping[str, str]
    first_pixel: Literal[0, 1]
    boxes_drawn: Literal["upright", "stored"]
    sizes: int | str | Sequence[int | str | Sequence[int] | Block]
    fit: Literal["crop", "pad", "stretch"]
    background: int | Sequence[int]
    padding: int | Sequence[int]
    shuffle: bool
    formats: str | Sequence[str]


class SequencesSettings(_Common, total=False):
    recipe: Literal["cmu_mosi", "cmu_mosei", "cmu_pom"] | None
    mirror: Location | None
    modalities: Mapping[str, Location | Block | None]
    pivot: str | None
    collapse: str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | Block
    non_finite: Literal["skip", "propagate", "zero", "fail"]
    tolerance_seconds: float | None
    labels: Location | Block | None
    folds: Location | None
    formats: str | Sequence[str]


class _FromKeywords(DatasetConfig):
    """Reports a mistake as the YAML file would, and lists the settings in the docstring, for `help`."""

    def __init__(self, **settings: Any) -> None:
        given = Settings(plain(settings), f"{type(self).__name__}(...)")
        try:
            super().__init__(**given.data)
        except ValidationError as error:
            raise given.explain(error) from None

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        signature = inspect.signature(cls)  # With pydantic's annotations it would fill a screen.
        bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        cls.__signature__ = signature.replace(parameters=[each for each in bare if each.name != "kind"])
        described = {name: field.description for name, field in cls.model_fields.items() if field.description}
        cls.__doc__ = f"{cls.__doc__}\n\nArgs:" + "".join(
            f"\n    {name}: {text}" for name, text in described.items()
        )

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        return [(name, value) for name, value in self if name in self.model_fields_set]


class Video(VideoConfig, _FromKeywords):
    """A dataset of `kind: video`: videos, cut into episodes."""

    def __init__(
        self, sources: Location | Iterable[Location | Block] = (), **settings: Unpack[VideoSettings]
    ) -> None:
        _FromKeywords.__init__(self, sources=sources, **settings)


class Images(ImagesConfig, _FromKeywords):
    """A dataset of `kind: images`: pictures or their boxes, with labels."""

    def __init__(
        self, sources: Location | Iterable[Location | Block] = (), **settings: Unpack[ImagesSettings]
    ) -> None:
        _FromKeywords.__init__(self, sources=sources, **settings)


class Sequences(SequencesConfig, _FromKeywords):
    """A dataset of `kind: sequences`: timed features, aligned into labelled segments."""

    def __init__(self, **settings: Unpack[SequencesSettings]) -> None:
        _FromKeywords.__init__(self, **settings)


def plain(value: Any) -> Any:
    """A value as YAML would give it: paths as text, collections as lists, and functions by their names.

    Checks stay as they are, since they run in this process.
    """
    if isinstance(value, os.PathLike):
        return str(value) if isinstance(value, BucketPath) else os.fspath(value)
    if isinstance(value, Mapping):
        return {
            key: each if key == "checks" and not isinstance(each, Mapping) else plain(each)
            for key, each in value.items()
        }
    if isinstance(value, list | tuple | range | Set | ValuesView | Iterator):
        items = list(value)
        is_glob = isinstance(value, Iterator) and all(isinstance(each, os.PathLike) for each in items)
        if is_glob or isinstance(value, set | frozenset):  # Their order differs between runs or machines.
            items.sort(key=str)
        return list(map(plain, items))
    if hasattr(value, "tolist"):  # NumPy and pandas
        return plain(value.tolist())
    return _reference(value) if callable(value) else value


def _reference(function: Callable[..., Any]) -> str:
    module, name = getattr(function, "__module__", ""), getattr(function, "__name__", repr(function))
    if module == "__main__" or getattr(sys.modules.get(module), name, None) is not function:
        raise ConfigError(
            f"Worker processes cannot import the function {name}. Define it at the top level of a .py file "
            "of its own, and import it from there."
        )
    return f"{module}:{name}"
