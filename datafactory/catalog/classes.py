"""One numbering of classes for all splits and all versions."""

from collections.abc import Iterable, Sequence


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
