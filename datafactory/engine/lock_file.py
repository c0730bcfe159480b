"""The lock file beside the config, which pins sources, splits, classes and settings for other machines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
from filelock import FileLock

from datafactory.config import DatasetConfig, Project
from datafactory.engine.ledger import Ledger, Pins, same_splitting
from datafactory.engine.source import Source
from datafactory.errors import ConfigError, DataFactoryError
from datafactory.ingest.urls import public_url
from datafactory.storage.files import write_atomically
from datafactory.storage.layout import Layout
from datafactory.storage.receipt import Receipt

FORMAT = 1


class _Pin(msgspec.Struct, omit_defaults=True, gc=False):
    source: str
    url: str | None = None
    sha256: str = ""
    split: str | None = None
    label: str | None = None
    group: str | None = None
    start: float | None = None
    end: float | None = None


class _Head(msgspec.Struct):
    fingerprint: str


class _Entry(_Head):
    settings: dict[str, Any]
    classes: list[str]
    sources: list[_Pin]
    ids: dict[str, str]


class _File(msgspec.Struct):
    datafactory_lock: int
    datasets: dict[str, msgspec.Raw]


class LockFile:
    """One dataset's part of `datafactory.lock`: JSON with a line for each source, so that diffs read well."""

    def __init__(self, project: Project, name: str) -> None:
        self.path = project.file.with_suffix(".lock")
        self._project, self._name, self._config = project, name, project.datasets[name]

    def ledger(self) -> Ledger | None:
        entry = self._entry()
        if entry is None:
            return None
        pins = Pins()
        if same_splitting(entry.settings, self._config):
            pins.id.update(entry.ids)
            for pin in entry.sources:
                if pin.split:
                    pins.sha256[pin.sha256] = pins.name[pin.source] = pin.split
                    pins.group.update({pin.group: pin.split} if pin.group else {})
        return Ledger(self._config, pins, entry.classes)

    def require_same(self, sources: Sequence[Source]) -> None:
        """Raise an error that lists every way in which the settings and sources differ from the pinned ones."""
        entry = self._entry()
        if entry is None:
            raise ConfigError(f"{self.path} does not pin '{self._name}'. Build it once without --locked.")
        settings = public_settings(self._config)
        differences = [
            f"setting {key}: {entry.settings[key]} is pinned, the config has {value}"
            for key, value in settings.items()
            if entry.settings.get(key, value) != value
        ]
        differences += _source_differences(entry.sources, _pins(sources))
        if differences:
            raise DataFactoryError(
                f"{self._name} differs from {self.path.name}:\n  " + "\n  ".join(differences) + "\n"
                "Restore these, or build without --locked to pin what is there now."
            )

    def write(
        self, receipt: Receipt, sources: Sequence[Source], ledger: Ledger, tell: Callable[[str], None]
    ) -> None:
        """Pin a published version. A config in a read-only folder goes without."""
        with FileLock(Layout(self._project.root).state / "lock-file.lock"):
            datasets = {name: raw for name, raw in self._datasets().items() if name in self._project.datasets}
            own = datasets.get(self._name)
            if own and msgspec.json.decode(own, type=_Head).fingerprint == receipt.fingerprint:
                return
            entries: dict[str, Iterable[Any]] = {name: [raw] for name, raw in datasets.items()}
            entries[self._name] = _entry_lines(receipt, sources, ledger)
            try:
                write_atomically(self.path, _file_lines(entries))
            except OSError as error:
                tell(f"{self.path} was not updated: {error.strerror}.")

    def _entry(self) -> _Entry | None:
        raw = self._datasets().get(self._name)
        return self._decode(raw, _Entry) if raw else None

    def _datasets(self) -> dict[str, msgspec.Raw]:
        if not self.path.exists():
            return {}
        file = self._decode(self.path.read_bytes(), _File)
        if file.datafactory_lock > FORMAT:
            raise ConfigError(f"{self.path} was written by a newer datafactory. Upgrade to read it.")
        return file.datasets

    def _decode(self, content: Any, model: Any) -> Any:
        try:
            return msgspec.json.decode(content, type=model)
        except msgspec.DecodeError as error:
            raise ConfigError(
                f"{self.path} is not a datafactory lock file ({error}). Restore or remove it."
            ) from None


def public_settings(config: DatasetConfig) -> dict[str, Any]:
    """The settings that decide the result, without the secrets that URLs may hold."""
    return _redacted(config.settings())


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each) for each in value]
    return public_url(value) if isinstance(value, str) and "://" in value else value


def _pins(sources: Sequence[Source]) -> Iterator[_Pin]:
    return (
        _Pin(each.name, each.url, each.sha256, each.split, each.label, each.group, each.start, each.end)
        for each in sources
        if each.sha256
    )


def _source_differences(pinned: list[_Pin], found: Iterable[_Pin]) -> Iterator[str]:
    before, now = ({(pin.source, pin.start, pin.end): pin for pin in pins} for pins in (pinned, found))
    for key, pin in before.items():
        if key not in now:
            yield f"vanished: {pin.source}"
        elif now[key].sha256 != pin.sha256:
            yield f"changed: {pin.source}"
        elif (now[key].label, now[key].group) != (pin.label, pin.group):
            yield f"relabelled: {pin.source}"
    yield from (f"new: {pin.source}" for key, pin in now.items() if key not in before)


def _file_lines(entries: dict[str, Iterable[Any]]) -> Iterator[bytes]:
    yield b'{"datafactory_lock": %d, "datasets": {' % FORMAT
    for number, name in enumerate(sorted(entries)):
        yield (b",\n%b: " if number else b"\n%b: ") % msgspec.json.encode(name)
        yield from entries[name]
    yield b"\n}}\n"


def _entry_lines(receipt: Receipt, sources: Sequence[Source], ledger: Ledger) -> Iterator[bytes]:
    """An `_Entry`, in pieces, since a million sources make a long text."""
    encode = msgspec.json.encode
    yield b"{\n"
    for field in ("fingerprint", "settings", "classes"):
        yield b'  "%b": %b,\n' % (field.encode(), encode(getattr(receipt, field)))
    yield b'  "sources": ['
    for number, pin in enumerate(_pins(sources)):
        yield (b",\n    " if number else b"\n    ") + encode(pin)
    yield b'\n  ],\n  "ids": %b\n}' % msgspec.json.format(encode(ledger.pins.id, order="sorted"), indent=4)
