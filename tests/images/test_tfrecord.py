import hashlib
import json
import os
import subprocess

import numpy as np
import pytest
from PIL import Image

from datafactory.errors import BadInput, ConfigError
from datafactory.formats.tfrecord.records import example_pixels, image_example, write_examples
from datafactory.images import read_examples, restore
from tests.images.pictures import encode, noise

SAMPLES = [(noise(5, 7, 1), 0), (noise(9, 4, 2), 300), (noise(200, 300, 3), -1)]

IN_TENSORFLOW = """
import hashlib, json, sys
import tensorflow as tf

ours, theirs = sys.argv[1:]
spec = {key: tf.io.FixedLenFeature([], tf.int64) for key in ("height", "width", "depth", "label")}
spec["image_raw"] = tf.io.FixedLenFeature([], tf.string)
parsed = []
for record in tf.data.TFRecordDataset(ours):  # which checks both checksums of each record
    row = tf.io.parse_single_example(record, spec)
    shape = [row["height"], row["width"], row["depth"]]
    image = tf.reshape(tf.io.decode_raw(row["image_raw"], tf.uint8), shape)
    parsed.append([image.shape.as_list(), int(row["label"]), hashlib.sha256(image.numpy()).hexdigest()])
example = tf.train.Example()
example.features.feature["ints"].int64_list.value.extend([-1, 2**40])
example.features.feature["floats"].float_list.value.extend([0.5, -2])
example.features.feature["bytes"].bytes_list.value.extend([b"a", b""])
with tf.io.TFRecordWriter(theirs) as writer:
    writer.write(example.SerializeToString())
print(json.dumps(parsed))
"""


@pytest.fixture
def records(tmp_path):
    write_examples(tmp_path / "train.tfrecords", (image_example(*sample) for sample in SAMPLES))
    return tmp_path / "train.tfrecords"


def test_real_tensorflow_reads_ours_and_we_read_its(records, tmp_path):
    if not (python := os.environ.get("DATAFACTORY_TENSORFLOW_PYTHON")):
        pytest.skip("set DATAFACTORY_TENSORFLOW_PYTHON to a Python that has TensorFlow")
    command = [python, "-c", IN_TENSORFLOW, records, tmp_path / "theirs"]
    parsed = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert parsed == [
        [list(image.shape), label, hashlib.sha256(image).hexdigest()] for image, label in SAMPLES
    ]
    assert list(read_examples(tmp_path / "theirs")) == [
        {"ints": [-1, 2**40], "floats": [0.5, -2], "bytes": [b"a", b""]}
    ]


def test_examples_read_back_with_height_and_width_in_place(records):
    for example, (pixels, label) in zip(read_examples(records), SAMPLES, strict=True):
        assert (example["height"], example["label"]) == ([len(pixels)], [label])
        assert np.array_equal(example_pixels(example), pixels)


@pytest.mark.parametrize(("position", "message"), [(0, "not a TFRecord"), (40, "checksum"), (-1, "checksum")])
def test_a_flipped_byte_is_found(records, position, message):
    data = bytearray(records.read_bytes())
    data[position] ^= 1
    records.write_bytes(data)
    with pytest.raises(BadInput, match=message):
        list(read_examples(records))


def test_a_truncated_file_is_found(records):
    os.truncate(records, 1000)
    with pytest.raises(BadInput, match="truncated"):
        list(read_examples(records))


def test_restore_writes_exact_pixels_into_class_folders_inside_the_target(records, tmp_path):
    records.with_name("classes.json").write_text('["../up"]')
    assert restore(records, tmp_path / "out") == 3
    for name, (pixels, _) in zip(["%2E.%2Fup/0000000", "300/0000001", "0000002"], SAMPLES, strict=True):
        assert np.array_equal(Image.open(tmp_path / "out" / f"{name}.png"), pixels)


def test_restore_overwrites_nothing(records, tmp_path):
    with pytest.raises(ConfigError, match="not an empty folder"):
        restore(records, tmp_path)


def test_restore_keeps_encoded_files_as_they_are(tmp_path):
    data = encode(noise(4, 4))
    write_examples(tmp_path / "a.record", [{"image/encoded": data, "image/filename": b"../../a.png"}] * 2)
    assert restore(tmp_path / "a.record", tmp_path / "out") == 2
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == {
        "0000000-a.png": data,
        "0000001-a.png": data,
    }


def test_restore_names_a_record_without_an_image(tmp_path):
    write_examples(tmp_path / "a.record", [{"text": b"hello"}])
    with pytest.raises(BadInput, match=r"record 0 holds no image.*it has text"):
        restore(tmp_path / "a.record", tmp_path / "out")


def test_a_real_object_detection_record_is_restored(corpus, tmp_path):
    path = corpus / "media/tfrecord/raccoon_test.record"
    assert restore(path, tmp_path) == 40
    for example, file in zip(read_examples(path), sorted(tmp_path.iterdir()), strict=True):
        with Image.open(file) as image:
            assert image.size == (example["image/width"][0], example["image/height"][0])
