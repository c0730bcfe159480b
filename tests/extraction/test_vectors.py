import numpy as np
import pytest

from datafactory.errors import BadInput
from datafactory.kinds.sequences.extraction.pieces import Rows
from datafactory.kinds.sequences.extraction.vectors import index_vectors, vector_rows
from datafactory.storage.blobs import Blobs
from tests.extraction.talks import failures, vtt

# The last two words have the same CRC-32.
GLOVE = "the 1 2\n. . . 3 4\nApple 5 6\napple 7 8\ndon't 9 1e1\ncaf\u00e9 -1 -2\nthe 0 0\nplumless 11 12\n"
VECTORS = {"from": "walks", "extract": "word_vectors", "vectors": "glove.txt"}


def look_up(folder, content, words):
    (path := folder / "vectors.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    blobs = Blobs(folder / "blobs", folder)
    index = index_vectors(str(path), blobs)
    rows = Rows.of(np.zeros((len(words), 2)), np.array([word.encode() for word in words])[:, None])
    return vector_rows(rows, str(path), blobs.path(index.blobs[0]), index.width)


@pytest.mark.parametrize(
    "content", [GLOVE, "8 2\n" + GLOVE.replace("\n", " \n"), "\ufeff" + GLOVE.replace("\n", "\r\n") + "\r\n"]
)
def test_a_word_is_found_as_written_then_in_lower_case_and_is_otherwise_masked(tmp_path, content):
    rows = look_up(
        tmp_path, content, ["The", "Apple", "APPLE", "Don\u2019t", "caf\u00e9", ".", "buckeroo", "plumless"]
    )
    assert rows.features.tolist() == [[1, 2], [5, 6], [7, 8], [9, 10], [-1, -2], [0, 0], [0, 0], [11, 12]]
    assert rows.mask.tolist() == [True] * 5 + [False, False, True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1 2\nb 3", "line 2: it has 1 numbers, not 2"),
        ("3 2\na 1 2\n", "has 1 of the 3 words"),
        (b"1 2\na \x00\x00\x80?\x00\x00\x80?", "Give a GloVe"),
        (b"PK\x03\x04", "unpacked"),
        ("", "Give a GloVe"),
        ("b 1 2\na 1 x\n", "the vector of 'a' is not all numbers"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(BadInput, match=f"vectors.txt.*{message}"):
        look_up(tmp_path, content, ["a"])


def test_each_word_gets_its_own_vector_even_where_two_are_spoken_at_once(studio):
    studio.talk("a")
    studio.write("videos/a.vtt", vtt([(0, 2, "the"), (1, 3, "apple"), (1.5, 2.5, "unheard")]))
    studio.write("glove.txt", GLOVE)
    studio.configure(modalities={"glove": VECTORS}).build()
    row = studio.rows()["a"]
    assert (row["glove"], row["glove_mask"]) == ([[1, 2], [7, 8], [0, 0]], [True, True, False])

    studio.write("glove.txt", "the 1 2\ncut")
    assert failures(studio.build()) == {"glove.txt": "line 2: it has 0 numbers, not 2. Is it cut short?"}
