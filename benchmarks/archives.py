"""Building from zip and tar files, beside the same photos unpacked."""

import argparse
import shutil
import tarfile
import zipfile
from pathlib import Path
from random import Random

from benchmarks import harness
from benchmarks.images_inputs import photos_like_imagenet, project


def packed(images: Path, suffix: str) -> Path:
    """The members are shuffled, since most archives are not in the order of their names."""
    archive, partial = images.with_name(f"{images.name}.{suffix}"), images.with_name("archive.partial")
    if not archive.exists():
        files = sorted(images.glob("*/*"))
        Random(0).shuffle(files)
        with (
            zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
            if suffix == "zip"
            else tarfile.open(partial, "w:gz", compresslevel=1)
            if suffix == "tar.gz"
            else tarfile.open(partial, "w")
        ) as out:
            for file in files:
                (out.write if suffix == "zip" else out.add)(file, file.relative_to(images))
        partial.rename(archive)
    return archive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=2000, help="photos of 500x375")
    count = parser.parse_args().count
    images = photos_like_imagenet(count)
    sources = {"folder": images} | {suffix: packed(images, suffix) for suffix in ("tar", "zip", "tar.gz")}
    runs = {}
    for kind, source in sources.items():
        folder = project("build-archive", source)
        harness.warm(source)
        runs[kind] = harness.run([*harness.DATAFACTORY, "build"], cwd=folder, quiet=True)
        again = harness.run([*harness.DATAFACTORY, "build"], cwd=folder, quiet=True)
        shutil.rmtree(folder)
        what = f"{count:,} photos, {kind}"
        harness.report(f"{what}: build", runs[kind].seconds, "s")
        harness.report(
            f"{what}: CPU time against the folder's", runs[kind].cpu_seconds / runs["folder"].cpu_seconds, "x"
        )
        harness.report(f"{what}: CPU time with nothing new", again.cpu_seconds, "s")


if __name__ == "__main__":
    main()
