"""Reading a COCO file of the size of instances_train2017.json, against the `json.load` that pycocotools starts with."""

import json
import random
import sys
from pathlib import Path

from benchmarks import harness

IMAGES, BOXES, POLYGON_POINTS = 118_287, 860_001, 24
OURS = """
import sys
from datafactory.kinds.images.boxes import coco
from datafactory.kinds.images.rendering import read_file
print(len(coco.parse(read_file(sys.argv[1]), "coco.json", 0).boxes))
"""
PEER = "import json, sys; print(len(json.load(open(sys.argv[1]))['annotations']))"


def write_annotations(path: Path) -> None:
    rng = random.Random(0)

    def numbers(count: int) -> list[float]:
        return [round(rng.uniform(1, 400), 2) for _ in range(count)]

    images = [{"file_name": f"{at:012}.jpg", "height": 480, "width": 640, "id": at} for at in range(IMAGES)]
    categories = [{"id": at, "name": f"class {at}"} for at in range(1, 91)]
    shapes = [
        json.dumps({"segmentation": [numbers(2 * POLYGON_POINTS)], "area": rng.random(), "bbox": numbers(4)})[
            :-1
        ]
        for _ in range(1000)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(draft := path.with_suffix(".part"), "w") as file:
        file.write(json.dumps({"images": images, "categories": categories})[:-1] + ', "annotations": [')
        for at in range(BOXES):
            ids = (
                f'"iscrowd": 0, "image_id": {rng.randrange(IMAGES)}, "category_id": {at % 90 + 1}, "id": {at}'
            )
            file.write(f"{',' * bool(at)}{shapes[at % 1000]}, {ids}}}")
        file.write("]}")
    draft.rename(path)


def main() -> None:
    if not (path := harness.WORK / "boxes/coco.json").exists():
        write_annotations(path)
    harness.report("the file", path.stat().st_size / 1e6, "MB")
    for name, code in (("datafactory", OURS), ("json.load", PEER)):
        run = harness.run([sys.executable, "-c", code, path])
        harness.report(f"{name}: CPU time", run.cpu_seconds, "s")
        harness.report(f"{name}: peak memory", run.parent_mb, "MB")


if __name__ == "__main__":
    main()
