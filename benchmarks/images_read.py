"""Shuffled reads of 96x96 images through a DataLoader, beside Zarr 2 on LMDB, ImageFolder and WebDataset."""

import shutil
import subprocess

from benchmarks import harness
from benchmarks.images_inputs import peer, project, repeats
from benchmarks.images_peers import images_a_second
from datafactory.loaders import ImageDataset


def main() -> None:
    images = repeats(30_000)
    folder = project("read", images)
    harness.run([*harness.DATAFACTORY, "build"], cwd=folder)
    harness.run(peer("write", images, folder / "lmdb"))
    ours = images_a_second(ImageDataset(folder / "data/bench/96x96/train.zarr"))
    harness.report("image reads: ImageDataset", ours, "images/s")
    for name, arguments, target in [
        ("Zarr 2 on LMDB", ["lmdb", folder / "lmdb"], 5),
        ("ImageFolder", ["folder", images], 5),
        ("WebDataset", ["webdataset", images, folder / "tars"], None),
    ]:
        theirs = float(subprocess.run(peer(*arguments), stdout=subprocess.PIPE, check=True).stdout)
        harness.report(f"image reads: {name}", theirs, "images/s")
        harness.report(f"image reads: against {name}", ours / theirs, "x", at_least=target)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
