"""What `columns=` costs the quickest loader, that of small images, in alternating rounds."""

import random
import shutil
import statistics

from benchmarks import harness
from benchmarks.images_inputs import project, repeats
from benchmarks.images_peers import images_a_second
from datafactory.loaders import ImageDataset


def main() -> None:
    images = repeats(30_000)
    folder, rng = project("columns", images), random.Random(0)
    rows = (
        f"{path},{path.parent.name},{rng.randbytes(40).hex(' ', 4)},{rng.random()}"
        for path in sorted(images.rglob("*.jpg"))
    )
    (folder / "list.csv").write_text("\n".join(["path,label,caption,score", *rows]))
    (folder / "datafactory.yaml").write_text(
        "datasets: {bench: {kind: images, sources: [list.csv], duplicates: ignore}}"
    )
    harness.run([*harness.DATAFACTORY, "build"], cwd=folder)
    split = folder / "data/bench/96x96/train.zarr"
    sides = ImageDataset(split), ImageDataset(split, columns=["id", "caption", "score"])
    rounds = [[images_a_second(each, 3) for each in sides] for _ in range(5)]
    plain, with_columns = map(statistics.median, zip(*rounds, strict=True))
    harness.report("ImageDataset", plain, "images/s")
    harness.report(
        "What an id, a caption and a number cost", 100 * (plain / with_columns - 1), "%", at_most=5
    )
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
