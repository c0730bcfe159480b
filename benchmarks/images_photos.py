"""Building from JPEG photos of 1 to 12 megapixels, beside ImageFolder with Resize writing Zarr."""

import argparse
import shutil

from benchmarks import harness
from benchmarks.images_inputs import peer, photos, project


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=4800, help="photos, of about 1.2 MB each")
    count = parser.parse_args().count
    images = photos(count)
    folder = project("build-photos", images)
    harness.warm(images)  # Each tool reads from the page cache.
    theirs = harness.run(peer("write", images, folder / "lmdb"))
    harness.warm(images)
    ours = harness.run([*harness.DATAFACTORY, "build"], cwd=folder)
    harness.report(f"{count:,} photos: ImageFolder script", theirs.seconds, "s")
    harness.report(f"{count:,} photos: datafactory build", ours.seconds, "s")
    harness.report(f"{count:,} photos: against the script", theirs.seconds / ours.seconds, "x", at_least=3)
    harness.report(f"{count:,} photos: the same in CPU time", theirs.cpu_seconds / ours.cpu_seconds, "x")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
