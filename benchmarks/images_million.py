"""A million small images, stored at 32x32: time and memory beside a tenth of them."""

import shutil

from benchmarks import harness
from benchmarks.images_inputs import project, thumbnails


def measure(count: int) -> float:
    folder, title = project("million", thumbnails(count)), f"{count:,} images"
    config = folder / "datafactory.yaml"
    config.write_text(config.read_text().replace("[96]", "[32]"))
    harness.warm(thumbnails(count))
    build, rerun = (harness.run([*harness.DATAFACTORY, "build"], cwd=folder) for _ in range(2))
    harness.report(f"{title}: build", build.seconds, "s")
    harness.report(f"{title}: parent", build.parent_mb, "MB", at_most=1000)
    harness.report(f"{title}: largest worker", build.worker_mb, "MB")
    harness.report(f"{title}: rerun with nothing new", rerun.seconds, "s", at_most=30)
    harness.report(f"{title}: parent of the rerun", rerun.parent_mb, "MB", at_most=1000)
    harness.report(
        f"{title}: files in the Zarr splits", len(list(folder.glob("data/bench/*/*.zarr/*/*"))), "files"
    )
    shutil.rmtree(folder)
    return build.seconds


def main() -> None:
    tenth, whole = measure(100_000), measure(1_000_000)
    harness.report("Time for ten times the images", whole / tenth, "x", at_most=12)


if __name__ == "__main__":
    main()
