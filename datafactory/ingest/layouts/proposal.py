"""The settings that read a recognised dataset, and their text for a config file."""

import math
from dataclasses import dataclass, field
from typing import Any

import yaml


@dataclass(frozen=True)
class Proposal:
    """What to write in a dataset's config, and why."""

    layout: str | None
    """The name of a known layout. None for tables that were recognised by the files that they name."""
    files: list[str]
    """The annotation files that gave it away."""
    settings: dict[str, Any]
    """`sources`, and perhaps `classes` or `boxes`."""
    notes: list[str] = field(default_factory=list)
    """Lines for comments: what was chosen, and what else the user might want."""
    is_optional: bool = False
    """Whether the annotation file reads the same with no settings."""

    def text(self) -> str:
        """The settings as YAML, without indentation."""
        lines = [f"# {' '.join(note.split())}" for note in self.notes]
        for key, value in self.settings.items():
            if key != "sources" or all(isinstance(entry, str) for entry in value):
                lines.append(f"{key}: {inline(value)}")
                continue
            lines.append("sources:")
            for entry in value:
                if isinstance(entry, str):
                    lines.append(f"  - {inline(entry)}")
                else:
                    pairs = (f"{name}: {inline(each)}" for name, each in entry.items())
                    lines.append("  - " + "\n    ".join(pairs))
        return "".join(f"{line}\n" for line in lines)


def inline(value: Any) -> str:
    """A value as YAML on one line."""
    text = yaml.safe_dump(
        [value], default_flow_style=True, width=math.inf, allow_unicode=True, sort_keys=False
    )
    return text.strip()[1:-1]
