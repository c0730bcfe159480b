"""The settings that mean the same for every kind of dataset."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime
from difflib import get_close_matches
from functools import partial
from typing import Annotated, Any, ClassVar
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    PlainSerializer,
    PlainValidator,
    Tag,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

SPLIT_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")
_CRON_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}


def nearest(word: object, choices: list[str]) -> str:
    """A sentence that offers the closest choice, or all of them when none is close."""
    close = get_close_matches(str(word).lower(), choices, n=1, cutoff=0.5)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(choices)}."


def as_list(value: Any) -> Any:
    """Let `key: one` stand for `key: [one]`, and an empty key for no entries."""
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


def check_name(check: object) -> str:
    """The name of a user's check, which is `module:function` or, from Python, the function itself."""
    if isinstance(check, str) and ":" in check[1:]:
        name = check.rpartition(":")[2]
    elif callable(check):
        name = getattr(check.func if isinstance(check, partial) else check, "__name__", type(check).__name__)
    else:
        raise ValueError(
            f"{check!r:.80} does not name a function. Write `module:function` or `file.py:function`."
        )
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"a check needs a function whose name is letters, digits and _, not '{name}'.")
    return name


UserCheck = Annotated[
    str | Callable[..., Any],
    PlainValidator(lambda check: check_name(check) and check, json_schema_input_type=str),
    PlainSerializer(lambda check: check if isinstance(check, str) else check_name(check)),
]
Whole = Annotated[int, Field(strict=True)]
Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
Text = Annotated[str, Field(min_length=1, coerce_numbers_to_str=True)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(as_list)]


def _each_once(names: tuple[str, ...]) -> tuple[str, ...]:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise ValueError(f"'{name}' is listed twice. Give each class a name of its own.")
    return names


_Classes = Annotated[
    Annotated[Text, Tag("(file)")]
    | Annotated[tuple[Text, ...], Field(min_length=1), AfterValidator(_each_once), Tag("(names)")],
    Discriminator(lambda value: "(file)" if isinstance(value, str) else "(names)"),
]


class Model(BaseModel):
    """A frozen block of settings that refuses unknown keys, and offers the nearest known one."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                context = {"key": key, "hint": nearest(key, known)}
                raise PydanticCustomError("unknown_key", "unknown key '{key}'. {hint}", context)
        return data


class DatasetConfig(Model):
    """What each kind's model starts from."""

    KIND_MODULE: ClassVar[str]
    """The module whose `KIND` has this kind's steps. It is imported only when they are needed."""
    WORKER_MODULE: ClassVar[str]
    """What this kind's tasks import, which workers load ahead of time."""
    OPERATIONAL: ClassVar[set[str]] = {"schedule", "timezone", "watch", "cookies", "checks"}

    kind: str
    exclude: Texts = ()
    """Globs of sources to leave out."""
    classes: _Classes | None = None
    """The names of the classes in the order of their numbers, or a file of them."""
    splits: dict[str, Annotated[Number, Field(gt=0, le=1)]] = {"train": 1.0}
    """The share of each split. The shares add up to 1."""
    seed: Whole = 0
    """Decides which sources go to which split."""
    max_failed: Annotated[Whole, Field(ge=0)] = 0
    """How many items may fail and be left out before the build refuses to publish."""
    checks: Annotated[tuple[UserCheck, ...], BeforeValidator(as_list)] = ()
    """Your own checks, each `module:function` or `file.py:function`. A version is published only if all return True."""
    schedule: str | None = None
    """A cron line: when to rebuild."""
    timezone: str = "UTC"
    """The time zone of `schedule`, such as Europe/Zurich."""
    watch: bool = False
    """Rebuild when the sources change."""
    cookies: Text | None = None
    """A Netscape cookies file for downloads."""

    @property
    def upstream(self) -> str | None:
        """The dataset that this one is made from, and so is built after."""
        return None

    def reference_fault(self, datasets: Mapping[str, "DatasetConfig"]) -> tuple[list[str], str] | None:
        """The place of a wrong mention of another dataset, and what is wrong with it."""
        return None

    def settings(self, defaults: bool = True) -> dict[str, Any]:
        """The settings that can change what is published, with or without those that are at their default."""
        return self.model_dump(
            mode="json", by_alias=True, exclude=self.OPERATIONAL, exclude_defaults=not defaults
        )

    @field_validator("splits")
    @classmethod
    def _shares(cls, splits: dict[str, float]) -> dict[str, float]:
        for name in splits:
            if not SPLIT_NAME.fullmatch(name):
                raise ValueError(f"'{name}' cannot name a split. Use lower-case letters, digits, _ and -.")
        if abs(sum(splits.values()) - 1) > 0.011:
            raise ValueError(f"the shares add up to {sum(splits.values()):g}. Make them add up to 1.")
        return splits

    @field_validator("schedule")
    @classmethod
    def _cron_line(cls, line: str | None) -> str | None:
        if line is None:
            return None
        line = _CRON_ALIASES.get(line, line)
        try:
            if len(line.split()) != 5:
                raise CronSimError("it needs five fields")
            CronSim(line, datetime(2000, 1, 1))
        except CronSimError as error:
            raise ValueError(
                f"'{line}' is not a cron line ({str(error).lower()}). \"0 3 * * *\" means 03:00 every day."
            ) from None
        return line

    @field_validator("timezone")
    @classmethod
    def _zone(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            closest = get_close_matches(zone, available_timezones(), n=1, cutoff=0)[0]
            raise ValueError(f"'{zone}' is not a time zone. Did you mean '{closest}'?") from None
        return zone
