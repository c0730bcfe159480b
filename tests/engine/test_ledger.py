import pyarrow.parquet as pq
from datafactory.engine.ledger import Ledger, Pins

from datafactory.config.images import ImagesConfig


def test_a_secret_in_an_inherited_name_is_not_written_again(tmp_path):
    pins = Pins(name={"https://example.org/token/a1b2c3d4e5f6g7h8i9j0k1/a.jpg": "val", "b.jpg": "train"})
    Ledger(ImagesConfig(kind="images", sources=["."]), pins).write(tmp_path)
    assert pq.read_table(tmp_path / "ledger.parquet").to_pydict() == {
        "key": ["name:b.jpg", "name:https://example.org/token/***/a.jpg"],
        "split": ["train", "val"],
    }
