"""One numbering of classes for all splits and all versions."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from datafactory.errors import ConfigError
from datafactory.formatting import some


@dataclass(frozen=True)
class FixedClasses:
    """The classes that the `classes` setting gives, by number."""

    names: tuple[str, ...]
    codes: tuple[str, ...] = ()
    """What else their file calls each of them, such as `1` or `n01440764`."""

    def name_of(self, label: str) -> str | None:
        """The class that a label stands for: by its name, in any case and spacing, or else by its code or number."""
        return self._by_label.get(label) or self._by_label.get(_loosely(label))

    def refusal(self, unknown: Sequence[str], where: str = "") -> str:
        """The message for labels that stand for no class. `where` is the source that has the first."""
        if unknown[0].isdecimal() and not any(map(str.isdecimal, self.names)):
            first, last = (self.codes or ("0",))[0], (self.codes or (str(len(self.names) - 1),))[-1]
            hint = f" They are numbered from {first} to {last}."
        else:
            hint = "".join(
                f" Did you mean {each!r}?" for each in get_close_matches(unknown[0], self.names, 1)
            )
        others = f" Nor has it {some([repr(each) for each in unknown[1:]], 5)}." if unknown[1:] else ""
        return (
            f"`classes` does not have the label {unknown[0]!r}{where and f' of {where}'}.{hint}{others} "
            "Add what is missing there, correct the label, or `exclude` what has it."
        )

    def require(self, labels: Iterable[str]) -> list[str]:
        """The names, if all these labels are among them."""
        if unknown := sorted(set(labels).difference(self.names)):
            raise ConfigError(self.refusal(unknown))
        return list(self.names)

    @cached_property
    def _by_label(self) -> dict[str, str]:
        # Where names are numbers themselves, a label outside them is a mistake and not a place in the list.
        places = () if any(map(str.isdecimal, self.names)) else map(str, range(len(self.names)))
        spellings = Counter(map(_loosely, self.names))
        return (
            dict(zip(self.codes or places, self.names, strict=False))
            | {_loosely(name): name for name in self.names if spellings[_loosely(name)] == 1}
            | {name: name for name in self.names}
        )


def refuse_lookalikes(labels: Sequence[str]) -> None:
    """Raise `ConfigError` if two labels are spelled so alike that they may be one class, or two."""
    spellings = {_loosely(label): label for label in reversed(labels)}
    for label in labels:
        if (other := spellings[_loosely(label)]) != label:
            names = json.dumps(sorted(spellings.values()), ensure_ascii=False)
            raise ConfigError(
                f"The classes {other!r} and {label!r} may be one. List every class in the config, with one of these "
                f"spellings to merge them or with both to keep them apart:\n  classes: {names}"
            )


def _loosely(label: str) -> str:
    """Without what folders and spreadsheets change: case, underscores, spaces, a final point and leading zeros."""
    words = " ".join(unicodedata.normalize("NFKC", label).casefold().replace("_", " ").split()).rstrip(". ")
    return words.lstrip("0") or "0" if words.isdecimal() else words


def number_classes(labels: Iterable[str], known: Sequence[str] = ()) -> list[str]:
    """Class names by number. Known classes keep their numbers, also while they have no samples.

    New ones follow in sorted order, as in torchvision's ImageFolder. Labels that are all plain whole
    numbers are their own class numbers.
    """
    new = set(labels).difference(known)
    if all(name == str(number) for number, name in enumerate(known)) and all(map(is_class_number, new)):
        return [str(number) for number in range(max([len(known), *(int(label) + 1 for label in new)]))]
    return [*known, *sorted(new)]


def is_class_number(label: str) -> bool:
    return label.isascii() and label.isdigit() and len(label) <= 6 and label == str(int(label))
