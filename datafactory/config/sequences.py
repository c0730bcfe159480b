"""The settings of `kind: sequences`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from datafactory.config.dataset import DatasetConfig, Number, Text, Texts, as_list, nearest
from datafactory.config.extraction import (
    FUNCTION,
    Acoustic,
    Custom,
    Extracted,
    Visual,
    Words,
    WordVectors,
    modality_tag,
)
from datafactory.config.recipes import RECIPES, STANDARD_FOLDS
from datafactory.config.sources import TableFormat

REDUCERS = ("mean", "weighted_mean", "max", "min", "std", "first", "last")
EVERY_OTHER = "*"

# A modality names a column of the tables, an asset and a file.
RESERVED_NAMES = (
    "id",
    "video_id",
    "segment",
    "start",
    "end",
    "intervals",
    "label",
    "labels",
    "aligned",
    "card",
)
_SUFFIXES = ("_mask", "_intervals", "_spans")


def _reducer(name: str) -> str:
    if name not in REDUCERS and not FUNCTION.fullmatch(name):
        raise ValueError(f"cannot collapse by '{name}'. {nearest(name, [*REDUCERS, 'module:function'])}")
    return name


def _by_modality(collapse: Any) -> Any:
    return collapse if isinstance(collapse, dict) else {EVERY_OTHER: collapse}


Reducers = Annotated[tuple[Annotated[str, AfterValidator(_reducer)], ...], BeforeValidator(as_list)]


class SequenceFile(TableFormat):
    """A .csd file, or a CSV, TSV, JSON, JSONL or Parquet table. A plain string stands for `path`."""

    path: Text
    """A path, a URL, or with `recipe` the SDK's name for one of its files."""
    sha256: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None
    """What the file must hash to."""
    columns: Texts = ()
    """Which of a table's columns hold the values. By default, all but `video_id`, `start` and `end`."""
    text: bool | None = None
    """Whether a table's values are text. By default the cells decide."""
    video_id: Text | None = None
    """The column of video ids, where its name is not a usual one."""
    start: Text | None = None
    """The column of start times, or an element of a list such as `segment[0]`."""
    end: Text | None = None

    def table_settings(self) -> dict[str, Any]:
        """Those that say how to read a table, if they are given."""
        return self.model_dump(exclude={"path", "sha256"}, exclude_defaults=True)


File = Annotated[
    SequenceFile, BeforeValidator(lambda file: {"path": file} if isinstance(file, str) else file)
]
Modality = Annotated[
    Annotated[File, Tag("(file)")]
    | Annotated[Words, Tag("(words)")]
    | Annotated[WordVectors, Tag("(word_vectors)")]
    | Annotated[Acoustic, Tag("(acoustic)")]
    | Annotated[Visual, Tag("(visual)")]
    | Annotated[Custom, Tag("(custom)")],
    Discriminator(modality_tag),
]


class SequencesConfig(DatasetConfig):
    """Timed features to aligned, labelled segments."""

    KIND_MODULE = "datafactory.kinds.sequences.steps"
    WORKER_MODULE = "datafactory.kinds.sequences.tasks"

    kind: Literal["sequences"] = "sequences"
    recipe: Literal["cmu_mosi", "cmu_mosei", "cmu_pom"] | None = None
    """Fills in `modalities`, `pivot`, `labels` and `folds`. What is written beside it wins."""
    mirror: Text | None = None
    """Where the recipe's files are: a folder, or a URL laid out like the original host."""
    modalities: Annotated[dict[Text, Modality], Field(min_length=1)]
    pivot: Text | None = None
    """The modality whose rows the others are put on. Without one they go straight to the labels."""
    collapse: Annotated[
        dict[Text, Reducers],
        BeforeValidator(_by_modality, json_schema_input_type=Reducers | dict[Text, Reducers]),
    ] = Field({EVERY_OTHER: ("mean",)})
    """How the rows under a pivot row become one. `[]` keeps them all; a map gives each modality its own."""
    non_finite: Literal["skip", "propagate", "zero", "fail"] = "skip"
    tolerance_seconds: Annotated[Number, Field(ge=0)] | None = None
    """Overlaps up to this long do not count. By default 0.00001, or the precision of float32 times."""
    labels: File | None = None
    folds: Text | None = None
    """A CSV, JSON or SDK folds file of the video ids in each split. Otherwise `splits` decides."""
    formats: Annotated[tuple[Literal["lance", "csd"], ...], BeforeValidator(as_list), Field(min_length=1)] = (
        "lance",
    )

    @property
    def extracted(self) -> dict[str, Extracted]:
        return {name: each for name, each in self.modalities.items() if isinstance(each, Extracted)}

    @property
    def upstream(self) -> str | None:
        return next((each.dataset for each in self.extracted.values()), None)

    def words_of(self, vectors: WordVectors) -> str:
        """The modality whose words these are the vectors of."""
        names = [name for name, each in self.modalities.items() if isinstance(each, Words)]
        if not names:
            raise ValueError(
                f"word vectors need words. Add `words: {{from: {vectors.dataset}, extract: words}}`."
            )
        if vectors.words not in names and (vectors.words or len(names) > 1):
            raise ValueError(
                f"say whose vectors they are with `words`. {nearest(vectors.words or '', names)}"
            )
        return vectors.words or names[0]

    def reference_fault(self, datasets: Mapping[str, DatasetConfig]) -> tuple[list[str], str] | None:
        videos = [name for name, each in datasets.items() if each.kind == "video"]
        for name, each in self.extracted.items():
            place, fix = ["modalities", name, "from"], "Add one with `kind: video`."
            if each.dataset not in videos:
                what = (
                    "is not a video dataset" if each.dataset in datasets else "is not a dataset in this file"
                )
                return place, f"'{each.dataset}' {what}. {nearest(each.dataset, videos) if videos else fix}"
            if each.dataset != self.upstream:
                return (
                    place,
                    f"modalities come from '{self.upstream}' and '{each.dataset}'. Take all from one.",
                )
        if self.upstream and (self.folds or "splits" in self.model_fields_set):
            return ["folds" if self.folds else "splits"], (
                f"the splits follow those of '{self.upstream}', so that no video leaks between them. "
                "Remove this, and set `splits` there or give its manifest a split column."
            )
        return None

    def reducers(self, modality: str) -> tuple[str, ...]:
        return self.collapse.get(modality, self.collapse.get(EVERY_OTHER, ("mean",)))

    @model_validator(mode="before")
    @classmethod
    def _fill_in_recipe(cls, data: Any) -> Any:
        if not isinstance(data, dict) or not data.get("recipe"):
            return data
        if (recipe := RECIPES.get(str(data["recipe"]))) is None:
            raise ValueError(f"'{data['recipe']}' is not a recipe. {nearest(data['recipe'], list(RECIPES))}")
        given = data.get("modalities") or {}
        if isinstance(given, dict):
            given = {name: file for name, file in (recipe.modalities | given).items() if file is not None}
        folds = None if "splits" in data else STANDARD_FOLDS
        return {"pivot": "words", "labels": recipe.labels, "folds": folds, **data, "modalities": given}

    @field_validator("modalities")
    @classmethod
    def _usable_names(cls, modalities: dict[str, Modality]) -> dict[str, Modality]:
        taken = {*RESERVED_NAMES, *(name.lower() + suffix for name in modalities for suffix in _SUFFIXES)}
        for name in modalities:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
                raise ValueError(
                    f"'{name}' cannot name a modality. Use a letter, then letters, digits and _."
                )
            if name.lower() in taken:
                fix = "Move it to the `labels` key." if name.startswith("label") else "Choose another."
                raise ValueError(f"the name '{name}' is taken. {fix}")
            taken.add(name.lower())
        return modalities

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        names = list(self.modalities)
        for key, name in [("pivot", self.pivot), *(("collapse", name) for name in self.collapse)]:
            if name is not None and name not in names and (key, name) != ("collapse", EVERY_OTHER):
                raise ValueError(f"{key} names '{name}', which is not a modality. {nearest(name, names)}")
        if self.pivot is None and self.labels is None:
            raise ValueError(
                f"there is nothing to align to. Set `pivot` (such as {names[0]}), `labels` or both."
            )
        for each in self.modalities.values():
            if isinstance(each, WordVectors):
                self.words_of(each)
        if self.mirror and not self.recipe:
            raise ValueError("`mirror` says where a recipe's files are. Set `recipe` too, or remove it.")
        if self.folds and self.splits != {"train": 1.0}:
            raise ValueError("`folds` and `splits` both say which video goes where. Remove one.")
        return self


def download_needs(datasets: Mapping[str, DatasetConfig], videos: str) -> tuple[bool, tuple[str, ...]]:
    """Whether any dataset needs the sound of this video dataset's downloads, and in which languages captions."""
    readers = [
        each for each in datasets.values() if isinstance(each, SequencesConfig) and each.upstream == videos
    ]
    modalities = [modality for each in readers for modality in each.extracted.values()]
    languages = {each.language or "" for each in modalities if isinstance(each, Words)}
    return any(each.needs_audio for each in modalities), tuple(sorted(languages))
