import pytest
import yaml

from datafactory.config.images import ImagesConfig
from datafactory.kinds.images import starter
from tests.images.datasets import fill
from tests.images.pictures import save, voc


@pytest.mark.parametrize(
    ("entry", "xml", "content", "boxes"),
    [
        ("voc/", "voc/Annotations/1.xml", voc("1.png", (8, 8)), "voc/Annotations"),
        ("voc/JPEGImages/", "voc/Annotations/1.xml", voc("1.png", (8, 8)), "voc/Annotations"),
        ("./", "1.xml", voc("1.png", (8, 8)), "."),
        ("voc/", "voc/notes.xml", b"<notes/>", None),
    ],
)
def test_init_finds_voc_annotations(tmp_path, entry, xml, content, boxes):
    fill(tmp_path / "voc/JPEGImages", [1])
    save(tmp_path / xml, content)
    config = ImagesConfig(**yaml.safe_load(starter.settings([entry], tmp_path)))
    assert (config.sources, config.boxes) == ((entry,), boxes)
