"""Making an audited folder the published version in a bucket.

Its files are first put where no reader looks: table data under new names, the rest in the kept version's
folder. Writing the receipt there makes the version exist. Exposing it then needs nothing from this machine
and can be repeated, so any later build completes a publish that was cut off.
"""

from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import cast

from datafactory.storage import tables
from datafactory.storage.bucket import objects
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.files import sha256_of, walk_files
from datafactory.storage.inventory import damaged_files, read_inventory
from datafactory.storage.layout import FILES, RECEIPT
from datafactory.storage.publish import Publisher, not_ours, outputs_in
from datafactory.storage.receipt import Receipt, read_receipt
from datafactory.storage.remote.claims import Claims, inside, output_of
from datafactory.storage.remote.inventory import suspicion
from datafactory.storage.remote.layout import Places, is_table_data
from datafactory.storage.remote.lease import Lease
from datafactory.storage.remote.shipping import Parcel, Report, Shipper
from datafactory.storage.remote.zarr_switch import METADATA, is_chunk, respell


class BucketPublisher(Publisher):
    """Without a lease it only reads, which is all that `plan` needs."""

    def __init__(self, folder: Path, lease: Lease | None, report: Report) -> None:
        self.folder, self._bucket = folder, cast(BucketPath, folder)
        self._places, self._held, self._report = Places(self._bucket), lease, report

    def is_intact(self, receipt: Receipt) -> bool:
        versions = {name: tables.latest_version(self.folder / name) for name in receipt.tables}
        return versions == receipt.tables and not self._damaged()

    def claim(self) -> None:
        claims = Claims.read(self._bucket)
        if self._held and claims.unexposed and read_receipt(self._kept(claims.unexposed)):
            self._expose(claims.unexposed, claims, set())
        if current := self.current():
            self._refuse_foreign(current.outputs)

    def prepare(self, staged: Path) -> None:
        for output in outputs_in(staged):
            if output.endswith(".zarr"):
                respell(staged / output, self._bucket / output)

    def publish(self, staged: Path, receipt: Receipt) -> Receipt:
        receipt.outputs = sorted(output for output in outputs_in(staged) if output != RECEIPT)
        self._refuse_foreign(receipt.outputs)
        claims, kept = Claims.read(self._bucket), self._places.kept(receipt.version)
        claims.outputs.update(receipt.outputs, current.outputs if (current := self.current()) else ())
        claims.unexposed = receipt.version
        self._lease.require()
        claims.write(self._bucket)

        damaged = self._damaged() if current else set()
        self._upload(staged, kept, damaged)
        receipt.write(staged)
        self._lease.require()
        objects.put(str(kept / RECEIPT), (staged / RECEIPT).read_bytes(), "create")
        receipt = self._expose(receipt.version, claims, damaged)

        for output in receipt.outputs:  # The card and the next build read these.
            if (staged / output).is_file():
                published = self._bucket / output
                published.copies.adopt(staged / output, str(published), published.stat())
        if mark := suspicion(self._bucket):
            mark.unlink(missing_ok=True)
        return receipt

    @property
    def _lease(self) -> Lease:
        assert self._held, "only a build that holds the lease may write"
        return self._held

    def _kept(self, version: int) -> Path:
        return cast(Path, self._places.kept(version))

    def _damaged(self) -> set[BucketPath]:
        mark = suspicion(self._bucket)
        deep = mark is not None and mark.exists()
        damaged = {self._bucket / name for name, _ in damaged_files(self.folder, deep)}
        if mark and not damaged:
            mark.unlink(missing_ok=True)
        return damaged

    def _upload(self, staged: Path, kept: BucketPath, damaged: set[BucketPath]) -> None:
        hashes = {name: sha256 for name, _, _, sha256 in read_inventory(staged)}
        published: dict[str, str] = {}
        with suppress(OSError, ValueError):
            published = {name: sha256 for name, _, _, sha256 in read_inventory(self.folder)}
        listed, begun, parcels = objects.walk(self._bucket), objects.walk(kept), []
        for name, stat in walk_files(staged):
            target = (self._bucket if is_table_data(name) else kept) / name
            if not (is_table_data(name) and name in published and name in listed and target not in damaged):
                sha256 = hashes.get(name) or sha256_of(staged / name)
                absent = name not in (listed if is_table_data(name) else begun)
                parcels.append(Parcel(target, stat.st_size, sha256, staged / name, absent))

        # Table data is named by its hash, so that of earlier versions and of stopped builds serves too.
        known = {name.rpartition("/")[2][:64]: self._bucket / name for name in listed if is_table_data(name)}
        known |= {sha256: self._bucket / name for name, sha256 in published.items()}
        wanted = {parcel.target for parcel in parcels}
        self._lease.require()
        objects.delete([str(kept / name) for name in begun if kept / name not in wanted])
        Shipper(self._lease, known, damaged).send(parcels, self._report)

    def _expose(self, version: int, claims: Claims, damaged: set[BucketPath]) -> Receipt:
        kept, receipt = self._places.kept(version), read_receipt(self._kept(version))
        assert receipt is not None
        rows = [(name, size, sha256) for name, size, _, sha256 in read_inventory(self._kept(version))]
        rows.append((FILES, (kept / FILES).stat().st_size, objects.sha256(str(kept / FILES))))
        rows = [row for row in rows if not is_table_data(row[0])]

        def copy_over(names: set[str]) -> None:
            chosen = [row for row in rows if row[0] in names]
            shipper = Shipper(self._lease, {sha256: kept / name for name, _, sha256 in chosen}, damaged)
            shipper.send(Parcel(self._bucket / name, size, sha256) for name, size, sha256 in chosen)

        # First all that takes time, so that the outputs then change within moments of each other.
        chunks = {name for name, _, _ in rows if is_chunk(name)}
        groups = {f"{output}/{METADATA}" for output in receipt.outputs}
        copy_over(chunks)
        self._withdraw(claims.outputs.difference(receipt.outputs))
        for output in (output for output in receipt.outputs if output.endswith(".lance")):
            self._lease.require()
            receipt.tables[output] = tables.commit(self._kept(version) / output, self.folder / output)
        copy_over({name for name, _, _ in rows} - chunks - groups)
        copy_over(groups)

        self._lease.require()
        receipt.write(self._kept(version))
        receipt.write(self.folder)
        with_data = {output_of(name) for name in objects.walk(self._bucket) if is_table_data(name)}
        Claims({*receipt.outputs, *(claims.outputs & with_data)}).write(self._bucket)
        return receipt

    def _withdraw(self, outputs: set[str]) -> None:
        """What makes an output readable goes first. A table's data stays for the kept versions, until `gc`."""
        names = [name for name in inside(objects.walk(self._bucket), outputs) if not is_table_data(name)]
        # Lance names its newest manifest lowest. It outlasts the others, so that no older version is uncovered.
        manifests = sorted((name for name in names if name.endswith(".manifest")), reverse=True)
        newest = {output_of(name): name for name in manifests}.values()
        groups = [name for name in names if name == f"{output_of(name)}/{METADATA}"]
        left = set(names)
        for step in (set(manifests).difference(newest), {*newest, *groups}, left):
            self._lease.require()
            objects.delete([str(self._bucket / name) for name in step])
            left -= step

    def _refuse_foreign(self, outputs: Collection[str]) -> None:
        known, listed = self._last_known(), objects.walk(self._bucket)
        ours = Claims.read(self._bucket).outputs.union(known.outputs if known else ())
        for name in inside(listed, outputs):
            in_store = ".zarr/" not in name or is_chunk(name) or name.endswith(f"/{METADATA}")
            if output_of(name) not in ours or not in_store:
                raise not_ours(self.folder / output_of(name))
        for output in outputs:
            if output.endswith(".lance") and tables.changed_by_others(self.folder / output):
                raise not_ours(self.folder / output)


def refuse_foreign_prefix(folder: BucketPath) -> None:
    """Before anything is written, the lease included."""
    places = Places(folder)
    if not (places.claims.is_file() or read_receipt(cast(Path, folder))):
        names = (entry.name for entry in folder.iterdir())
        # A first build elsewhere may have begun meanwhile, and it writes its claims before anything else.
        if any(not name.startswith(".") for name in names) and not places.claims.is_file():
            raise not_ours(cast(Path, folder))
