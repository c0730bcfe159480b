import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from datafactory.errors import BadInput
from datafactory.formats.csd.file import read_array
from datafactory.sequences import read_csd, write_csd
from tests.sequences.helpers import assert_same_entry, plain_read, plain_write, rows, words

GOOD = rows([[0, 1], [1, 2]], [[1, 2], [3, 4]])


@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 12)),
    chunks=st.tuples(st.integers(1, 50), st.integers(1, 14)),
    dtype=st.sampled_from(["<f4", ">f8", "f2", "i2", "u1", "S3"]),
    filters=st.sampled_from([{}, {}, {}, {"shuffle": True}, {"fletcher32": True}]),
    written=st.sampled_from([None, None, 1, 0]),
)
def test_the_fast_reader_gives_what_hdf5_gives(shape, chunks, dtype, filters, written):
    values = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    with h5py.File.in_memory() as file:
        options = {"chunks": chunks, "maxshape": (None, None), "compression": "gzip", **filters}
        dataset = file.create_dataset("x", shape, dtype, **options)
        dataset[:written] = values[:written]
        file.flush()
        np.testing.assert_array_equal(read_array(dataset.id), dataset[()], strict=True)


@pytest.mark.parametrize("compression", [None, 9])
def test_what_is_written_reads_back_in_numeric_order_and_always_has_the_same_bytes(tmp_path, compression):
    entries = {"-v[10]": words("é", "b"), "-v[2]": words("日本語"), "007": words()}
    for name in "ab":
        write_csd(
            tmp_path / name, entries, {"root name": "w", "dimension names": ["é"]}, compression=compression
        )
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    with read_csd(tmp_path / "a") as read:
        assert list(read) == ["-v[2]", "-v[10]", "007"]
        assert (read.metadata["root name"], read.metadata["dimension names"]) == ("w", ["é"])
        for key, entry in entries.items():
            assert_same_entry(read[key], entry)
            assert_same_entry(plain_read(tmp_path / "a")[key], entry)


def test_old_metadata_and_variable_length_words_are_read(tmp_path):
    text = h5py.string_dtype()
    path = plain_write(tmp_path / "old.csd", {"v": {**GOOD, "features": np.array([["é"], ["b"]], text)}})
    old = {"root name": "CMU-MOSI", "md5": "None", "alignment compatible": "True", "dimension names": "['a']"}
    with h5py.File(path, "a") as file:
        for key, value in old.items():
            file.create_dataset(f"root/metadata/{key}", data=[value], dtype=text)
    assert read_csd(path).metadata == dict(zip(old, ["CMU-MOSI", None, True, ["a"]], strict=True))
    assert read_csd(path)["v"].features.tolist() == [["é".encode()], [b"b"]]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"intervals": GOOD["intervals"]}, "it has no features"),
        ({**GOOD, "features": np.ones(2)}, r"features must have shape \(n, d\)"),
        ({**GOOD, "features": np.ones((3, 1))}, "it has 2 rows of intervals but 3"),
        ({**GOOD, "intervals": np.ones((2, 3))}, "intervals must be numbers of shape"),
        (rows([[0, 1], [3, 2]], [1, 2]), "row 1 ends before it starts"),
    ],
)
def test_a_bad_entry_is_named_and_spares_the_others(tmp_path, entry, message):
    sequence = read_csd(plain_write(tmp_path / "x.csd", {"bad": entry, "good": GOOD}))
    with pytest.raises(BadInput, match=f"x.csd, video bad: {message}"):
        sequence["bad"]
    assert_same_entry(sequence["good"], GOOD)


def test_a_flipped_byte_in_a_gzip_chunk_is_found(tmp_path):
    path = plain_write(tmp_path / "x.csd", {"v": GOOD}, compression="gzip")
    with h5py.File(path) as file:
        offset = file["root/data/v/features"].id.get_chunk_info(0).byte_offset
    content = bytearray(path.read_bytes())
    content[offset + 6] ^= 1
    path.write_bytes(content)
    with pytest.raises(BadInput, match="video v: it is damaged"):
        read_csd(path)["v"]


def test_files_that_are_not_whole_csd_files_are_named(tmp_path):
    (tmp_path / "cut.csd").write_bytes(plain_write(tmp_path / "x.csd", {"v": GOOD}).read_bytes()[:3000])
    (tmp_path / "page.csd").write_text("<html>503</html>")
    h5py.File(tmp_path / "other.csd", "w").close()
    for name, message in {
        "cut": "incomplete",
        "page": "not HDF5",
        "other": "top-level",
        "no": "no such",
    }.items():
        with pytest.raises(BadInput, match=f"{name}.csd.*{message}"):
            read_csd(tmp_path / f"{name}.csd")


@pytest.mark.parametrize("bad", [{"a/b": GOOD}, {"a[b": GOOD}, {"": GOOD}, {"w": rows([[0, 1]], [1])}])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, bad):
    path = tmp_path / "x.csd"
    write_csd(path, {"old": GOOD})
    with pytest.raises(FileExistsError):
        write_csd(path, {"v": GOOD})
    with pytest.raises(BadInput):
        write_csd(path, {"v": GOOD, **bad}, overwrite=True)
    assert (list(tmp_path.iterdir()), list(read_csd(path))) == ([path], ["old"])
