"""A dataset's storage in a bucket.

A version's files are first put where no reader looks: table data under new names, the rest in the kept
version's folder. Writing the receipt there makes the version exist. Exposing it then needs nothing from this
machine, so a later build on any machine can complete it.
"""

from collections.abc import Callable
from pathlib import Path
from typing import cast

from datafactory.formatting import some
from datafactory.storage import tables
from datafactory.storage.bucket import objects, transfers
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.edits import Changes
from datafactory.storage.files import sha256_of, walk_files
from datafactory.storage.inventory import Hashes, damaged_files, output_of, read_inventory, rows_or_none
from datafactory.storage.layout import FILES, RECEIPT, Layout
from datafactory.storage.publish import Storage
from datafactory.storage.receipt import Receipt, read_receipt
from datafactory.storage.remote.edits import BucketChanges
from datafactory.storage.remote.inventory import damage_mark
from datafactory.storage.remote.layout import Claims, Places, is_table_data
from datafactory.storage.remote.lease import Lease
from datafactory.storage.remote.uploads import Progress, Upload, upload_all
from datafactory.storage.remote.zarr_switch import METADATA, is_chunk, respell
from datafactory.storage.repair import damage_in
from datafactory.storage.versions import kept_versions


class BucketStorage(Storage):
    """Without a lease it only reads, which is all that `plan` needs."""

    def __init__(
        self,
        folder: Path,
        layout: Layout,
        lease: Lease | None,
        tell: Callable[[str], None],
        progress: Progress,
    ) -> None:
        self.folder, self.layout, self.is_writable = folder, layout, lease is not None
        self._bucket = cast(BucketPath, folder)
        self._places, self._held, self._tell, self._progress = Places(self._bucket), lease, tell, progress
        self._mark = damage_mark(self._bucket)
        self._hashes: Hashes = {}
        self._damaged: set[BucketPath] = set()
        """The published objects that were found damaged."""
        self._needs_repair = False
        self._staged: Path | None = None

    def claimed_outputs(self) -> set[str] | None:
        claims = Claims.read(self._bucket)
        return claims.outputs if claims else None

    def pending_versions(self) -> list[Path]:
        claims = Claims.read(self._bucket)
        kept = [cast(Path, self._places.kept(claims.unexposed))] if claims and claims.unexposed else []
        return list(filter(read_receipt, kept))

    def changes(self, versions: list[Path]) -> Changes:
        return BucketChanges(self.folder, versions)

    def is_damaged(self, receipt: Receipt) -> bool:
        kept = cast(Path, self._places.kept(receipt.version))
        self._find_damage()
        damaged = (
            bool(self._damaged)
            or {name: tables.latest_version(self.folder / name) for name in receipt.tables} != receipt.tables
            or (receipt.is_same_version(read_receipt(kept)) and bool(self._damage_in(kept)))
        )
        self._needs_repair |= damaged
        return damaged

    def prepare(self, staged: Path) -> None:
        for store in sorted(staged.rglob("*.zarr")):
            respell(store, self._bucket / store.relative_to(staged).as_posix())

    def withdraw_damaged(self, names: list[str]) -> None:
        self._delete([self._bucket / name for name in names])

    def keep(self, staged: Path, receipt: Receipt, old: set[str], changes: Changes) -> Path:
        kept = self._places.kept(receipt.version)
        if old:
            self._find_damage()
        self._lease.require()
        Claims({*old, *receipt.outputs}, receipt.version).write(self._bucket)
        self._upload(staged, kept)
        receipt.write(staged)
        self._lease.require()
        objects.put(str(kept / RECEIPT), (staged / RECEIPT).read_bytes(), "create")
        self._staged = staged
        return cast(Path, kept)

    def expose(self, version: Path, old: set[str]) -> Receipt:
        kept, receipt = cast(BucketPath, version), read_receipt(version)
        assert receipt is not None
        rows = [(name, size, sha256) for name, size, _, sha256 in read_inventory(version)]
        rows.append((FILES, (kept / FILES).stat().st_size, objects.sha256(str(kept / FILES))))
        rows = [row for row in rows if not is_table_data(row[0])]

        def copy_over(names: set[str]) -> None:
            chosen = [row for row in rows if row[0] in names]
            copies = (Upload(self._bucket / name, size, sha256) for name, size, sha256 in chosen)
            upload_all(
                copies, self._lease, {sha256: kept / name for name, _, sha256 in chosen}, self._damaged
            )

        # First all that takes time, so that the outputs then change within moments of each other.
        chunks = {name for name, _, _ in rows if is_chunk(name)}
        groups = {f"{output}/{METADATA}" for output in receipt.outputs}
        copy_over(chunks)
        self._retire(old.difference(receipt.outputs))
        for output in (output for output in receipt.outputs if output.endswith(".lance")):
            self._lease.require()
            receipt.tables[output] = tables.commit(version / output, self.folder / output)
        copy_over({name for name, _, _ in rows} - chunks - groups)
        copy_over(groups)

        self.rewrite_receipt(receipt)
        with_data = {output_of(name) for name in objects.walk(self._bucket) if is_table_data(name)}
        Claims({*receipt.outputs, *(old & with_data)}).write(self._bucket)
        self._damaged, self._hashes = set(), {}
        for output in receipt.outputs:  # The card and the next build read these.
            if self._staged and (self._staged / output).is_file():
                published = self._bucket / output
                published.copies.adopt(self._staged / output, str(published), published.stat())
        return receipt

    def rewrite_receipt(self, receipt: Receipt) -> None:
        self._lease.require()
        if receipt.is_same_version(read_receipt(kept := cast(Path, self._places.kept(receipt.version)))):
            receipt.write(kept)
        receipt.write(self.folder)

    def repair_versions(self) -> None:
        if self._needs_repair or self._is_marked():
            for version in kept_versions(self.folder).values():
                if damage := self._damage_in(version):
                    self._repair(version, list(damage))
        self._needs_repair = False
        if self._mark:
            self._mark.unlink(missing_ok=True)

    @property
    def _lease(self) -> Lease:
        assert self._held, "only a build that holds the lease may write"
        return self._held

    def _is_marked(self) -> bool:
        return self._mark is not None and self._mark.exists()

    def _damage_in(self, version: Path) -> dict[str, str]:
        return damage_in(version, self._is_marked(), self._hashes)

    def _find_damage(self) -> None:
        found = damaged_files(self.folder, self._is_marked(), self._hashes)
        self._damaged = {self._bucket / name for name, _ in found}
        self._needs_repair |= bool(self._damaged)

    def _repair(self, version: Path, damaged: list[str]) -> None:
        """Copy a good object over each damaged one. Without one, the version loses its receipt."""
        copies: dict[str, list[str]] = {}
        for place in (self.folder, *reversed(kept_versions(self.folder).values())):
            for name, _, _, sha256 in rows_or_none(place) or ():
                copies.setdefault(sha256, []).append(self._url(place, name))
        rows = {row[0]: row for row in rows_or_none(version) or ()}
        good = {name: _good_copy(copies[rows[name][3]], rows[name][3]) for name in damaged if name in rows}
        title = f"version {version.name} of {self.folder.name}"
        if lost := [name for name in damaged if not good.get(name)]:
            self._delete([cast(BucketPath, version / RECEIPT)])
            self._tell(
                f"The kept {title} is damaged beyond repair ({some(lost)}), so it no longer opens. "
                f"What is left of it is in {version} until `datafactory gc`."
            )
            return
        for name, source in good.items():
            self._lease.require()
            transfers.copy(str(source), self._url(version, name), rows[name][1], rows[name][3])
        self._hashes = {}
        self._tell(f"Repaired {title}: {some(damaged)}.")

    def _url(self, version: Path, name: str) -> str:
        return str((self.folder if is_table_data(name) else version) / name)

    def _upload(self, staged: Path, kept: BucketPath) -> None:
        hashes = {name: sha256 for name, _, _, sha256 in read_inventory(staged)}
        published = {name: sha256 for name, _, _, sha256 in rows_or_none(self.folder) or ()}
        listed, begun, uploads = objects.walk(self._bucket), objects.walk(kept), []
        for name, stat in walk_files(staged):
            target = (self._bucket if is_table_data(name) else kept) / name
            if not (is_table_data(name) and name in published and name in listed) or target in self._damaged:
                sha256 = hashes.get(name) or sha256_of(staged / name)
                absent = name not in (listed if is_table_data(name) else begun)
                uploads.append(Upload(target, stat.st_size, sha256, staged / name, absent))

        # Table data is named by its hash, so that of earlier versions and of stopped builds serves too.
        known = {name.rpartition("/")[2][:64]: self._bucket / name for name in listed if is_table_data(name)}
        known |= {sha256: self._bucket / name for name, sha256 in published.items()}
        self._delete(list({kept / name for name in begun} - {upload.target for upload in uploads}))
        upload_all(uploads, self._lease, known, self._damaged, self._progress)

    def _retire(self, outputs: set[str]) -> None:
        """What makes an output readable goes first. A table's data stays for the kept versions, until `gc`."""
        listed = objects.walk(self._bucket) if outputs else ()
        left = {name for name in listed if output_of(name) in outputs and not is_table_data(name)}
        # Lance names its newest manifest lowest. It outlasts the others, so that no older version is uncovered.
        manifests = sorted((name for name in left if name.endswith(".manifest")), reverse=True)
        newest = {output_of(name): name for name in manifests}.values()
        groups = [name for name in left if name == f"{output_of(name)}/{METADATA}"]
        for step in (set(manifests).difference(newest), {*newest, *groups}, left):
            self._delete([self._bucket / name for name in step])
            left -= step

    def _delete(self, paths: list[BucketPath]) -> None:
        self._lease.require()
        objects.delete(list(map(str, paths)))


def _good_copy(urls: list[str], sha256: str) -> str | None:
    return next(
        (url for url in dict.fromkeys(urls) if objects.head(url) and objects.sha256(url) == sha256), None
    )
