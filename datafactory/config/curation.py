"""The settings of kinds that hold pictures: filters on quality signals, and what to do with near-duplicates."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, model_validator

from datafactory.config.dataset import DatasetConfig, Model, Number, as_list


class Range(Model):
    """The values to keep, both ends included. `[min, max]` says the same."""

    min: Number | None = None
    max: Number | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_pair(cls, value: Any) -> Any:
        if isinstance(value, list) and len(value) == 2:
            return {"min": value[0], "max": value[1]}
        if not isinstance(value, dict | cls):
            raise ValueError(f"{value!r} is not a range. Write {{min: 0.1}}, {{max: 0.9}} or [0.1, 0.9].")
        return value

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min:g}) is above max ({self.max:g}), which keeps nothing.")
        return self


PRESETS = {
    "dark": ("brightness", Range(min=0.08)),
    "blurred": ("sharpness", Range(min=0.5)),
    "frozen": ("motion", Range(min=0.0003)),
    "cuts": ("cuts", Range(max=0)),
}


class PictureFilter(Model):
    """Items outside any of these ranges are left out."""

    drop: Annotated[tuple[Literal["dark", "blurred"], ...], BeforeValidator(as_list)] = ()
    """Ready-made ranges."""
    brightness: Range | None = None
    sharpness: Range | None = None
    borders: Range | None = None

    def ranges(self) -> list[tuple[str, Range]]:
        """Each signal that is limited, with its range. A range that is written out wins over a ready-made one."""
        own = {signal: value for signal, value in self if isinstance(value, Range)}
        return list((dict(PRESETS[name] for name in self.drop) | own).items())


class EpisodeFilter(PictureFilter):
    """Episodes outside any of these ranges are left out."""

    drop: Annotated[tuple[Literal["dark", "blurred", "frozen", "cuts"], ...], BeforeValidator(as_list)] = ()  # type: ignore[assignment]
    """Ready-made ranges."""
    motion: Range | None = None
    cuts: Range | None = None


class CuratedConfig(DatasetConfig):
    filter: Annotated[PictureFilter, BeforeValidator(lambda value: value or {})] = PictureFilter()
    """What to leave out, by its quality signals."""
    duplicates: Literal["group", "drop", "ignore"] = "group"
    """Whether near-duplicates share a split, are stored only once, or are not looked for."""
