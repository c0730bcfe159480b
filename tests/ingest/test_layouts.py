import json
import re
import shutil
import textwrap

import pytest
import yaml

from datafactory.cli import init
from datafactory.config import load_project
from datafactory.errors import ConfigError
from datafactory.ingest.class_file import fixed_classes
from datafactory.ingest.folder_labels import label_images, split_by_folders
from datafactory.ingest.layouts.guard import list_dataset
from tests.ingest.imitations import IMITATIONS, A, lines


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATAFACTORY_CONFIG", str(tmp_path / "datafactory.yaml"))


def write(folder, files=None, media=()):
    for name, text in (dict.fromkeys(media, "x") | (files or {})).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.replace("{root}", str(folder)).encode())


def imitate(folder, imitation):
    media = [re.match(r".*?\.\w{3,4}(?= )", meaning)[0] for meaning in imitation.meanings]
    write(folder, imitation.files, [*media, *imitation.unused])


def configured(folder, **settings):
    (folder / "datafactory.yaml").write_text(json.dumps({"datasets": {"d": settings}}))
    return load_project(folder / "datafactory.yaml")


def initialised(folder, *sources):
    init.run(sources)
    return load_project(folder / "datafactory.yaml")


def meanings(project, prefix="ds/"):
    """What a build would take each source to mean, in the words of the imitations."""
    ((name, config),) = project.datasets.items()
    table = list_dataset(project, name).table
    table = split_by_folders(table) if config.kind == "video" else label_images(table, project, config)
    classes = fixed_classes(project, config)
    names = dict(zip(classes.codes, classes.names, strict=False)) if classes else {}
    found = []
    for row in table.to_pylist():
        labels = sorted(names.get(each, each) for each in row.get("labels") or [row["label"]] if each)
        span = row["end_seconds"] and f"{row['start_seconds'] or 0:g}-{row['end_seconds']:g}"
        words = [row["source"].removeprefix(prefix), "+".join(labels) or "-", row["given_split"] or "-"]
        words += [span, (row.get("input_text") or "").strip(), row["status"] == "failed" and row["reason"]]
        found += [" ".join(filter(None, words))] * (row["status"] != "skipped")
    return sorted(found)


def refusal(project):
    """The settings that a refusal offers, and the `exclude` that it gives as the other way on."""
    with pytest.raises(ConfigError, match="Use these settings") as raised:
        list_dataset(project, "d")
    block = re.search(r"settings:\n\n((?:    .*\n?)+)", str(raised.value))[1]
    way_out = re.search(r"`(exclude: .*)`", str(raised.value))
    return yaml.safe_load(textwrap.dedent(block)), way_out and yaml.safe_load(way_out[1])


@pytest.mark.parametrize("name", IMITATIONS)
def test_init_writes_the_config_that_reads_a_layout(tmp_path, name):
    imitation = IMITATIONS[name]
    imitate(tmp_path / "ds", imitation)
    project = initialised(tmp_path, "ds")
    assert meanings(project) == sorted(imitation.meanings)
    classes = fixed_classes(project, project.datasets["ds"])
    assert (classes and classes.names) == imitation.classes


@pytest.mark.parametrize("name", IMITATIONS)
def test_a_bare_folder_stops_and_both_ways_on_work(tmp_path, name):
    imitation = IMITATIONS[name]
    imitate(tmp_path, imitation)
    settings, exclude = refusal(configured(tmp_path, kind=imitation.kind, sources=["."]))
    assert meanings(configured(tmp_path, kind=imitation.kind, **settings)) == sorted(imitation.meanings)
    project = configured(tmp_path, kind=imitation.kind, sources=["."], **exclude)
    try:
        listing = list_dataset(project, "d")
    except ConfigError:  # Another kind of annotation file may be left.
        exclude["exclude"] += refusal(project)[1]["exclude"]
        listing = list_dataset(configured(tmp_path, kind=imitation.kind, sources=["."], **exclude), "d")
    assert listing.sources and not listing.unmatched


@pytest.mark.parametrize("name", [name for name in IMITATIONS if name != "ImageNet, with its devkit"])
def test_a_bare_annotation_file_is_read_correctly_or_stops(tmp_path, name):
    imitation = IMITATIONS[name]
    imitate(tmp_path / "ds", imitation)
    project = configured(tmp_path, kind=imitation.kind, sources=[f"ds/{next(iter(imitation.files))}"])
    if name in ("V-JEPA", "Hugging Face", "Hugging Face, with captions"):  # They say where their files are.
        assert set(meanings(project)) <= {each.replace(" train", " -") for each in imitation.meanings}
    else:
        settings, _ = refusal(project)
        assert meanings(configured(tmp_path, kind=imitation.kind, **settings)) == sorted(imitation.meanings)


@pytest.mark.parametrize(
    ("name", "entry"), [("UCF101", "UCF-101"), ("HMDB51", "hmdb51_org"), ("Kaggle, with tags", "train-jpg")]
)
def test_annotations_beside_the_listed_folder_count(tmp_path, name, entry):
    imitate(tmp_path / "ds", imitation := IMITATIONS[name])
    assert meanings(initialised(tmp_path, f"ds/{entry}")) == sorted(imitation.meanings)
    refusal(configured(tmp_path, kind=imitation.kind, sources=[f"ds/{entry}"]))


@pytest.mark.parametrize("name", ["UCF101", "Tiny ImageNet", "Hugging Face"])
def test_init_looks_into_an_archive(tmp_path, name):
    imitate(tmp_path / "unpacked", IMITATIONS[name])
    shutil.make_archive("ds", "zip", "unpacked")
    assert meanings(initialised(tmp_path, "ds.zip"), "ds.zip/") == sorted(IMITATIONS[name].meanings)


def test_another_of_hmdbs_splits_is_the_one_that_is_named(tmp_path):
    imitate(tmp_path / "ds", IMITATIONS["HMDB51"])
    project = initialised(tmp_path, "ds/testTrainMulti_7030_splits/run_test_split2.txt")
    assert meanings(project) == ["hmdb51_org/run/d(x);_0.avi run test"]


@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("Kinetics", f"https://www.youtube.com/watch?v={A} air drumming train 5-15"),
        ("VGGSound", f"https://www.youtube.com/watch?v={A} people marching test 1-11"),
        ("AudioSet", f"https://www.youtube.com/watch?v={A} Gush+Speech train 30-40"),
        ("WebVid", "https://h.test/21.mp4 - train A lake, at dusk"),
    ],
)
def test_with_no_videos_here_the_config_downloads_them(tmp_path, name, first):
    write(tmp_path / "ds", IMITATIONS[name].files)
    assert first in meanings(initialised(tmp_path, "ds"))


def test_conceptual_captions(tmp_path):
    files = {
        "Train_GCC-training.tsv": 'a "quiet lake , at dusk\thttp://h.test/1.jpg\n',
        "Validation_GCC-1.1.0-Validation.tsv": "a bus\thttps://h.test/2\n",
    }
    write(tmp_path / "ds", files)
    project = initialised(tmp_path, "ds")
    assert project.datasets["ds"].kind == "images"
    assert meanings(project) == [
        'http://h.test/1.jpg - train a "quiet lake , at dusk',
        "https://h.test/2 - val a bus",
    ]


@pytest.mark.parametrize(("name", "entry"), [("Hugging Face", "train"), ("Kaggle", "test_images")])
def test_another_splits_table_is_not_used_for_files_of_the_same_names(tmp_path, name, entry):
    imitate(tmp_path / "ds", IMITATIONS[name])
    write(tmp_path / "ds", media=["test_images/010.png"] * (name == "Kaggle"))
    labels = [each.split()[1] for each in meanings(initialised(tmp_path, f"ds/{entry}"))]
    assert labels == (["a", "b"] if entry == "train" else ["-"] * 3)


@pytest.mark.parametrize("name", ["Kinetics", "Kaggle"])
def test_tables_that_a_spreadsheet_saved_are_recognised(tmp_path, name):
    imitation = IMITATIONS[name]
    file, text = next(iter(imitation.files.items()))
    imitate(tmp_path / "ds", imitation)
    write(tmp_path / "ds", {file: "\ufeffExport\r\n\r\n" + text.replace(",", ";")})
    assert meanings(initialised(tmp_path, "ds")) == sorted(imitation.meanings)


def test_spans_in_frames_wait_for_their_rate(tmp_path):
    write(tmp_path / "ds", {"cuts.csv": "clip,start_frame,end_frame\na,10,20\nb,0,5\n"}, ["a.mp4", "b.mp4"])
    project = initialised(tmp_path, "ds")
    with pytest.raises(ConfigError, match="FRAME_RATE"):
        list_dataset(project, "ds")
    project.file.write_text(project.file.read_text().replace("FRAME_RATE", "10"))
    assert meanings(load_project(project.file)) == ["a.mp4 - - 1-2", "b.mp4 - - 0-0.5"]


_VOC = "<annotation><object><name>a</name><bndbox><xmin>1</xmin></bndbox></object></annotation>"
_COCO = json.dumps(
    {
        "images": [{"id": 1, "file_name": "1.jpg"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [0, 0, 2, 2]}],
        "categories": [{"id": 1, "name": "a"}],
    }
)
_BOX_ROWS = "filename,width,height,class,xmin,ymin,xmax,ymax\n1.jpg,8,8,a,0,0,2,2\n"


@pytest.mark.parametrize(
    ("entry", "files", "media", "sources", "boxes"),
    [
        (
            "ds",
            {"Annotations/1.xml": _VOC},
            "JPEGImages/1.jpg SegmentationClass/1.png",
            "JPEGImages",
            "ds/Annotations",
        ),
        ("ds/JPEGImages", {"Annotations/1.xml": _VOC}, "JPEGImages/1.jpg", "JPEGImages", "ds/Annotations"),
        ("ds", {"1.xml": _VOC}, "1.jpg", "", "ds"),
        ("ds/result.json", {"result.json": _COCO}, "images/1.jpg", "images", "ds/result.json"),
        (
            "ds",
            {f"annotations/instances_{split}2017.json": _COCO for split in ("train", "val")}
            | {"annotations/captions_val2017.json": '{"annotations": [{"image_id": 1, "caption": "a"}]}'},
            "train2017/1.jpg val2017/1.jpg test2017/2.jpg",
            "train2017 val2017",
            {split: f"ds/annotations/instances_{split}2017.json" for split in ("train", "val")},
        ),
        (
            "ds",
            {"labels/train/1.txt": "0 0.5 0.5 1 0.25\n"},
            "images/train/1.jpg images/val/2.jpg",
            "images",
            "ds",
        ),
        ("ds", {"train/_annotations.csv": _BOX_ROWS}, "train/1.jpg valid/2.jpg", "", "ds"),
        ("ds", {"objects.csv": _BOX_ROWS}, "photos/1.jpg", "photos", "ds/objects.csv"),
    ],
)
def test_boxes(tmp_path, entry, files, media, sources, boxes):
    write(tmp_path / "ds", files, media.split())
    expected = {"sources": [f"ds/{each}" for each in sources.split()] or ["ds"], "boxes": boxes}
    config = initialised(tmp_path, entry).datasets.popitem()[1]
    assert {"sources": list(config.sources), "boxes": config.boxes} == expected
    assert refusal(configured(tmp_path, kind="images", sources=[entry]))[0] == expected


@pytest.mark.parametrize(
    "files",
    [
        {"pets/notes.txt": "Retake 1.jpg in daylight.\n", "pets/notes.xml": "<notes/>", "pets/empty.csv": ""},
        {"pets/log.csv": "epoch,loss\n1,0.5\n2,0.25\n3,0.2\n", "pets/counts.txt": "1 50\n2 70\n"},
        {"pets/sizes.csv": "file,width,height,md5\ncat/1.jpg,8,8,ab\ncat/2.jpg,8,8,cd\ndog/3.jpg,8,8,ef\n"},
        {"pets/blurred.csv": "file,why\ncat/1.jpg,shaken\n"},
        {"pets/cat/1.json": '{"file": "1.jpg", "camera": "a"}', "pets/cat/1.txt": "a cat\n"},
        {"pets/labels.csv": "file,label\nother.jpg,a\nmore.jpg,b\n", "pets/broken.json": '["1.jpg", "2.jpg'},
        {"annotations/street.xml": _VOC},
        {"scores.csv": "file,score\npets/cat/1.jpg,0.5\npets/cat/2.jpg,0.7\npets/dog/3.jpg,0.1\n"},
    ],
)
def test_files_that_annotate_nothing_here_stop_nothing(tmp_path, files):
    write(tmp_path, files, ["pets/cat/1.jpg", "pets/cat/2.jpg", "pets/dog/3.jpg"])
    project = configured(tmp_path, kind="images", sources=["pets"])
    assert meanings(project, "pets/") == ["cat/1.jpg cat -", "cat/2.jpg cat -", "dog/3.jpg dog -"]


def test_a_table_that_the_config_uses_stops_nothing(tmp_path):
    write(tmp_path, {"v/labels.csv": "path,label\na.mp4,x\n"}, ["v/a.mp4", "v/b.mp4"])
    project = configured(tmp_path, kind="video", sources=["v", "v/labels.csv"])
    assert meanings(project) == ["v/a.mp4 x -", "v/b.mp4 - -"]


def test_an_unknown_column_is_kept_and_is_not_taken_for_the_class(tmp_path):
    write(
        tmp_path / "ds", {"ratings.csv": lines("clip;mos", "a;3,5", "b;4")}, ["v/a.mp4", "v/b.mp4", "v/c.mp4"]
    )
    project = initialised(tmp_path, "ds")
    assert list_dataset(project, "ds").table["input_mos"].to_pylist() == [3.5, 4]
    assert meanings(project) == ["v/a.mp4 - -", "v/b.mp4 - -"]
    assert "Left out, as no row names them: 1 file" in project.file.read_text()


@pytest.mark.parametrize(
    ("folders", "kept"),
    [
        ("images masks", "images - -"),
        ("images annotations/trimaps", "images - -"),
        ("JPEGImages SegmentationClass SegmentationObject", "JPEGImages - -"),
        ("train/images train/labels val/images val/labels", "train/images - train, val/images - val"),
        ("train train_masks test", "test - test, train - train"),
        ("flu/images flu/masks well/images well/masks", "flu/images flu -, well/images well -"),
        ("mask no_mask", "mask mask -, no_mask no_mask -"),
        ("bottles labels", "bottles bottles -, labels labels -"),
    ],
)
def test_masks_are_skipped_and_never_a_class(tmp_path, folders, kept):
    write(tmp_path / "ds", media=[f"{folder}/1.png" for folder in folders.split()])
    project = configured(tmp_path, kind="images", sources=["ds"])
    assert ", ".join(meanings(project)).replace("/1.png", "") == kept
    codes = list_dataset(project, "d").table["reason_code"].drop_null().to_pylist()
    assert codes == ["mask"] * (len(folders.split()) - len(kept.split(", ")))


def test_what_init_writes_is_published_with_the_official_classes_and_splits(lab, monkeypatch):
    imitation = IMITATIONS["UCF101"]
    write(lab.folder / "videos", imitation.files)
    for meaning in imitation.meanings:
        lab.add(meaning.split()[0], frames=8)
    lab.file.unlink()
    monkeypatch.chdir(lab.folder)
    monkeypatch.setenv("DATAFACTORY_CONFIG", str(lab.file))
    init.run(["videos"])
    written = yaml.safe_load(lab.file.read_text())["datasets"]["videos"]
    lab.write(written | {"short_edge": 72, "duplicates": "ignore"}).build()
    episodes = lab.parquet("episodes")
    found = zip(episodes.source.str[-17:], episodes.label, episodes.split, strict=True)
    assert sorted(found) == [
        ("v_Run_g08_c01.avi", 1, "train"),
        ("v_Sit_g01_c01.avi", 0, "test"),
        ("v_Sit_g08_c01.avi", 0, "train"),
    ]
