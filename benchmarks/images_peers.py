"""Today's ways to convert and read an image folder. `images_inputs.peer` runs this with Zarr 2."""

import sys
import time
import warnings
from pathlib import Path

import torch
from torch.utils.data import DataLoader, Dataset

from benchmarks.harness import CORES

BATCH, SIDE = 256, 96


def images_a_second(dataset, seconds: float = 6) -> float:
    """Shuffled batches through a DataLoader with a worker for each core, after one pass to warm up."""
    shuffle = not isinstance(dataset, torch.utils.data.IterableDataset)
    loader = DataLoader(dataset, BATCH, shuffle=shuffle, num_workers=CORES, persistent_workers=True)

    def batches():
        return ((each["image"], each["label"]) if isinstance(each, dict) else each for each in loader)

    for images, _ in batches():
        assert images.dtype == torch.uint8 and images.shape[1:] == (3, SIDE, SIDE)
    count, start = 0, time.perf_counter()
    while time.perf_counter() - start < seconds:
        for images, labels in batches():
            images.numpy().reshape(-1)[::4096].max()  # A training loop touches every page.
            count += len(labels)
    return count / (time.perf_counter() - start)


def image_folder(folder: str, resize: bool = False):
    from torchvision import datasets, transforms

    steps = [transforms.Resize(SIDE), transforms.CenterCrop(SIDE)] if resize else []
    return datasets.ImageFolder(folder, transforms.Compose([*steps, transforms.PILToTensor()]))


def write_zarr(folder: str, target: str) -> None:
    """ImageFolder with Resize and DataLoader workers, into Zarr 2 on LMDB with one image a chunk."""
    import zarr

    dataset = image_folder(folder, resize=True)
    with zarr.LMDBStore(target) as store:
        group = zarr.group(store)
        images = group.zeros(
            "images", shape=(len(dataset), 3, SIDE, SIDE), chunks=(1, 3, SIDE, SIDE), dtype="u1"
        )
        for number, (batch, _) in enumerate(DataLoader(dataset, 64, num_workers=CORES)):
            images[number * 64 : number * 64 + len(batch)] = batch.numpy()
        group.array("labels", dataset.targets)


class ZarrOnLmdb(Dataset):
    def __init__(self, path: str) -> None:
        import zarr

        group = zarr.open(zarr.LMDBStore(path, readonly=True, lock=False), mode="r")
        self.images, self.labels = group["images"], group["labels"][:].tolist()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int):
        return torch.from_numpy(self.images[index]), self.labels[index]


def web_dataset(folder: str, target: str):
    """Tar shards of the JPEGs. Its shuffle is approximate: shards, then a buffer."""
    import webdataset

    Path(target).mkdir()
    with webdataset.ShardWriter(f"{target}/%04d.tar", maxcount=1000, verbose=0) as shards:
        for number, (path, label) in enumerate(image_folder(folder).samples):
            shards.write({"__key__": str(number), "jpg": Path(path).read_bytes(), "cls": label})
    tars = sorted(map(str, Path(target).iterdir()))
    return (
        webdataset.WebDataset(tars, shardshuffle=100).shuffle(1000).decode("torchrgb8").to_tuple("jpg", "cls")
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore", FutureWarning)  # Zarr 2 announces the end of LMDBStore.
    job, *paths = sys.argv[1:]
    if job == "write":
        write_zarr(*paths)
    else:
        reader = {"lmdb": ZarrOnLmdb, "folder": image_folder, "webdataset": web_dataset}[job]
        print(images_a_second(reader(*paths)))
