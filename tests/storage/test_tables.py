import pickle
import shutil

import lance
import pyarrow as pa
import pytest

from datafactory.storage.tables import open_table, reopener


@pytest.mark.parametrize("newer_names", [True, False])
def test_a_reopened_table_is_the_same_version_after_later_commits(tmp_path, newer_names):
    path = tmp_path / "t.lance"
    lance.write_dataset(pa.table({"n": range(9)}), path, enable_v2_manifest_paths=newer_names)
    lance.dataset(path).create_scalar_index("n", "BTREE")
    lance.dataset(path).delete("n = 1")
    sent = pickle.dumps(reopener(path, open_table(path)))
    lance.write_dataset(pa.table({"other": ["x"]}), path, mode="overwrite")
    assert pickle.loads(sent)().take([0, 1, 7])["n"].to_pylist() == [0, 2, 8]


def test_a_table_that_was_deleted_and_rebuilt_does_not_pass_for_the_old_one(tmp_path):
    path = tmp_path / "t.lance"
    reopen = reopener(path, lance.write_dataset(pa.table({"n": [1]}), path))
    shutil.rmtree(path)
    assert lance.write_dataset(pa.table({"n": [2]}), path).version == 1
    with pytest.raises((OSError, ValueError), match=r"[Nn]ot found"):
        reopen().take([0])
