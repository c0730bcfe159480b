"""Building from many 96x96 images: time beside the ImageFolder script, reruns, growth and memory."""

import argparse
import json
import shutil
import subprocess
import time

from benchmarks import harness
from benchmarks.images_inputs import peer, project, repeats, thumbnails

BUILD = [*harness.DATAFACTORY, "build"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000, help="images; each needs about 90 kB of disk")
    parser.add_argument("--repeats", action="store_true", help="of only 2,000 pictures")
    options = parser.parse_args()
    count, make = options.count, repeats if options.repeats else thumbnails
    images, more, title = make(count), thumbnails(count // 100, "extra"), f"{count:,} images"

    tenth = harness.run(BUILD, cwd=project("scale", make(count // 10)))
    folder = project("scale", images)
    harness.warm(images)
    theirs = harness.run(peer("write", images, folder / "lmdb"))
    shutil.rmtree(folder / "lmdb")
    harness.warm(images)
    ours = harness.run(BUILD, cwd=folder)
    harness.report(f"{title}: ImageFolder script", theirs.seconds, "s")
    harness.report(f"{title}: datafactory build", ours.seconds, "s")
    harness.report(f"{title}: against the script", theirs.seconds / ours.seconds, "x", at_least=1)
    harness.report(
        f"{title}: rerun with nothing new", harness.run(BUILD, cwd=folder).seconds, "s", at_most=10
    )
    for process in ("parent", "worker"):
        small, large = (getattr(run, f"{process}_mb") for run in (tenth, ours))
        harness.report(f"{count // 10:,} images: peak memory of the {process}", small, "MB")
        harness.report(f"{title}: peak memory of the {process}", large, "MB")
    harness.report(
        f"{title}: files in the Zarr splits", len(list(folder.glob("data/bench/**/*.zarr/*/*"))), "files"
    )

    with open(folder / "datafactory.yaml", "a") as config:
        config.write(f"      - '{more}'\n")
    start = time.perf_counter()
    output = subprocess.run([*BUILD, "--json"], cwd=folder, stdout=subprocess.PIPE, check=True).stdout
    harness.report(f"{title}: adding 1%", time.perf_counter() - start, "s")
    decoded = json.loads(output)["datasets"]["bench"]["computed"]
    harness.report(f"{title}: decoded when adding 1%", decoded, "images", at_most=count // 100)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
