"""Which project a published dataset belongs to, so that a second project with the same root cannot replace it.

A receipt names its config by a path from the root, so a project that is moved or copied together with its
root stays the owner. Any other project must show that it continues the same dataset. For a project that is
defined in Python, `config` is its lock file.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import yaml

from datafactory.errors import ConfigError
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.layout import RECEIPT, SOURCES
from datafactory.storage.receipt import Receipt, read_receipt
from datafactory.storage.versions import kept_versions

_CONFIG, _LOCK = "datafactory.yaml", ".lock"


class _Pinned(msgspec.Struct):
    fingerprint: str


class _LockFile(msgspec.Struct):
    datasets: dict[str, _Pinned]


def is_owner(config: Path, folder: Path, receipt: Receipt) -> bool:
    """Whether the receipt names this project. One of release 0.2.0 names only the project's folder."""
    same_folder = os.path.realpath(receipt.base_folder(folder)) == os.path.realpath(config.parent)
    return same_folder and receipt.config in ("", config.name)


def other_owner(config: Path, folder: Path, receipt: Receipt) -> Path | None:
    """The config of another project that made this dataset, and still lists it."""
    other = receipt.base_folder(folder) / (receipt.config or _CONFIG)
    if is_owner(config, folder, receipt):
        return None
    if other.suffix == _LOCK:
        is_shared = other == config.with_suffix(_LOCK)
        return other if not is_shared and _locked_fingerprint(other, folder.name) else None
    if _settings(other, folder.name) is None:
        return None
    own = other.parent / os.path.expanduser(str(_parsed(other).get("root", "data"))) / folder.name
    # If that project has this dataset under another root, then `folder` is only a copy of it.
    return None if (own / RECEIPT).exists() and not own.samefile(folder) else other


def refuse_other_config(config: Path, folder: Path, receipt: Receipt) -> None:
    """Before any work: raise if the dataset is another project's, which defines it differently."""
    other = other_owner(config, folder, receipt)
    is_comparable = other and _LOCK not in (other.suffix, config.suffix)
    if other and is_comparable and _settings(other, folder.name) != _settings(config, folder.name):
        raise _belongs_to(str(other), folder)


def refuse_takeover(config: Path, folder: Path, receipt: Receipt, staged: Path, new: Receipt) -> None:
    """Raise unless this project may replace what another has published with the staged version.

    While the other project exists, a copy of it may only add sources. Once it is gone, this one must be
    that project in a new place. A folder that was copied in from another root counts as such a project's,
    and so does every dataset in a bucket, where no path leads from the root to a config.
    """
    kept = kept_versions(folder)
    is_copied_in = bool(kept) and not any(
        receipt.is_same_version(read_receipt(each)) for each in reversed(kept.values())
    )
    if is_owner(config, folder, receipt) and not is_copied_in and not isinstance(folder, BucketPath):
        return
    if other := other_owner(config, folder, receipt):
        same_settings = all(new.settings.get(key, value) == value for key, value in receipt.settings.items())
        if not (same_settings and _share_retained(folder, staged) == 1):
            raise _belongs_to(str(other), folder)
    else:
        _refuse_unrelated(config, folder, receipt, staged)


def _refuse_unrelated(config: Path, folder: Path, receipt: Receipt, staged: Path) -> None:
    """Raise unless this project's lock file pins the published version, or the two share a source."""
    pinned = _locked_fingerprint(config.with_suffix(_LOCK), folder.name)
    if pinned != receipt.fingerprint and not _share_retained(folder, staged):
        raise _belongs_to("it shares no source with this one", folder)


def has_built(config: Path, folder: Path) -> bool:
    """Whether this project's lock file pins the published version of the dataset, or a kept one."""
    pinned = _locked_fingerprint(config.with_suffix(_LOCK), folder.name)
    receipts = map(read_receipt, [folder, *reversed(kept_versions(folder).values())])
    return any(receipt and receipt.fingerprint == pinned for receipt in receipts)


def _share_retained(folder: Path, staged: Path) -> float:
    """The share of the published sources whose content the staged version has too."""
    try:
        old, new = (pq.ParquetFile(each / SOURCES).read(["sha256"])["sha256"] for each in (folder, staged))
    except (OSError, pa.ArrowInvalid):
        return 0
    return pc.mean(pc.is_in(old.drop_null(), new.combine_chunks())).as_py() or 0


def _settings(config: Path, name: str) -> object:
    datasets = _parsed(config).get("datasets")
    return datasets.get(name) if isinstance(datasets, dict) else None


def _parsed(config: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, yaml.YAMLError):
        if isinstance(parsed := yaml.safe_load(config.read_bytes()), dict):
            return parsed
    return {}


def _locked_fingerprint(lock_file: Path, name: str) -> str | None:
    with suppress(OSError, KeyError, msgspec.DecodeError):
        return msgspec.json.decode(lock_file.read_bytes(), type=_LockFile).datasets[name].fingerprint
    return None


def _belongs_to(evidence: str, folder: Path) -> ConfigError:
    return ConfigError(
        f"{folder} belongs to another project ({evidence}), so it is left untouched. Rename this dataset, "
        "or choose another `root` or DATAFACTORY_ROOT. To replace that dataset, move its folder away first."
    )
