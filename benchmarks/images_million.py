"""A million small images, stored at 32x32: time and memory beside a tenth of them."""

import shutil

from benchmarks import harness
from benchmarks.images_inputs import project, thumbnails


def main() -> None:
    for count in (100_000, 1_000_000):
        folder = project("million", thumbnails(count))
        config = folder / "datafactory.yaml"
        config.write_text(config.read_text().replace("[96]", "[32]"))
        harness.warm(thumbnails(count))
        build = harness.run([*harness.DATAFACTORY, "build"], cwd=folder)
        harness.report(f"{count:,} images: build", build.seconds, "s")
        harness.report(f"{count:,} images: parent", build.parent_mb, "MB", at_most=1500)
        harness.report(f"{count:,} images: largest worker", build.worker_mb, "MB")
        harness.report(
            f"{count:,} images: files in the Zarr splits",
            len(list(folder.glob("data/bench/*/*.zarr/*/*"))),
            "files",
        )
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
