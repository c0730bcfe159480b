"""The manual's examples, run against the demo, and its links."""

import json
import re
import shutil
from itertools import islice
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml

from datafactory.config import load_project
from datafactory.config.schema import config_schema
from datafactory.demo import make_demo
from datafactory.engine.session import Session
from datafactory.report.writing import write_card
from tests.projects import Lab
from tests.video.clips import make_clip

TOP = Path(__file__).parents[2]
PAGES = [TOP / "README.md", *sorted(TOP.glob("docs/*.md"))]
# One shows a fragment of the source, and the other needs a bucket, which tests/s3 has.
NOT_RUN = {"architecture.md", "object-storage.md"}
# What each page's comments and text say of its examples, as expressions in the names that they leave.
CLAIMS = {
    "python.md": [
        "(tiny.version, tiny.published.name) == (1, 'tiny')",
        "table.count_rows() == episodes['frames'][episodes['split'] == 'train'].sum()",
        "frames.shape == (darkest['frames'], darkest['h'], darkest['w'], 3)",
        "(check.name, check.passed) == ('sources_intact', True)",
    ],
    "README.md": ["batch['frame'].shape[:3] == (8, 16, 3)", "str(batch['frame'].dtype) == 'torch.uint8'"],
    "cards.md": ["len(printed.splitlines()) > 1", "all('videos/' in line for line in printed.splitlines())"],
    "extraction.md": [
        "0 < len(read_frames('data/spoken', 'left_clip_0', 0.1, 0.385)) < 8",
        "'seconds' in read_frames('data/spoken', 'left_clip_0').column_names",
    ],
    "images.md": [
        "images[0][0].shape == (3, 64, 64) and type(images[0][1]) is int",
        "{path.parent.name for path in Path('restored').glob('*/*.png')} == set(images.classes)",
    ],
    "loaders.md": [
        "batch['frame'].shape == (8, 16, 3, 224, 224)",
        "batch.keys() >= {'label', 'episode_idx', 'start'}",
        "mixture.counts == [75000, 25000]",
        "saved.count('\"sampler\"') == 2",
        "frames.shape == (8, 16, 3, 224, 224)",
        "(data := Data()).setup('fit') or data.state_dict()['samples'] == len(data.train_dataloader().sampler)",
    ],
    "operating.md": ["patient.op_retry_policy.max_retries == 5"],
    "config.md": ["not enough_night(__import__('datafactory').open('data/walks'))"],
    "dagster.md": [
        "len(both.load_asset_value(['vision', 'walks', 'lance_table']).items) == 48",
        "both.resolve_job_def('vision__build_walks').name != both.resolve_job_def('build_walks').name",
    ],
    "sequences.md": [
        "batch['features']['acoustic'].shape[:2] == (max(batch['lengths']), len(batch['ids']))",
        "test.features['acoustic'].shape[:2] == test.masks['acoustic'].shape == (len(test.ids), 50)",
        "(read_csd('aligned/acoustic.csd')['talk00[0]'].features == entry.features).all()",
    ],
    "video.md": ["len(frames) == row['frames'] and frames[0].shape == (row['h'], row['w'], 3)"],
    "video-tracks.md": ["actions.shape == (8, 2) and sound.shape == (17067,)"],
    "video-reader.md": [
        "frame.shape[::2] == (224, 3) and clip.shape == (16, *frame.shape)",
        "(clip[0] == frame).all() and (batch[1] == batch[2]).all() and len(batch) == 4",
        "tensor.shape == (3, 224, 224, 3) and indices.shape == (3, 2)",
    ],
}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


CONFIGS = {
    f"{page.name}-{number}": block
    for page in PAGES
    for number, block in enumerate(blocks(page, "yaml"))
    if re.search("^datasets:", block, re.MULTILINE)
} | {path.name: path.read_text() for path in TOP.glob("examples/*.yaml")}


@pytest.fixture(scope="module")
def demo(tmp_path_factory, pool):
    project = load_project(make_demo(tmp_path_factory.mktemp("manual")))
    session = Session(project, pool=pool)
    for name in project.datasets:
        session.build(name)
        write_card(project.root / name, print)
    session.release()
    shutil.copy(project.base / "videos/left/clip_0.mp4", project.base / "walk.mp4")
    make_clip(project.base / "a.mp4"), make_clip(project.base / "b.mkv")
    lab = Lab(project.base / "more", pool)
    for name in "ab":
        np.savez(lab.add(f"{name}.mp4").with_suffix(".npz"), action=np.arange(64).reshape(32, 2))
    lab.configure(storage="mp4", episodes="whole", steps="{stem}.npz", audio=16000).build()
    for name in ("small", "robot"):
        shutil.copytree(lab.out, project.root / name)
    return project


@pytest.mark.parametrize("name", CONFIGS)
def test_each_config_loads_and_fits_the_schema(name, tmp_path):
    (tmp_path / "datafactory.yaml").write_text(CONFIGS[name])
    assert load_project(tmp_path).datasets
    jsonschema.validate(yaml.safe_load(CONFIGS[name]), config_schema())


def test_the_published_schema_is_current_takes_short_forms_and_refuses_mistakes(demo):
    schema = config_schema()
    assert json.loads((TOP / "docs/datafactory.schema.json").read_text()) == schema
    validator = jsonschema.Draft202012Validator(schema)
    validator.validate(yaml.safe_load(demo.file.read_text()))
    for dataset in (
        {"kind": "images", "sources": "photos", "sizes": 32, "background": 0},
        {"kind": "sequences", "recipe": "cmu_mosi", "collapse": ["mean", "max"]},
    ):
        validator.validate({"datasets": {"a": dataset}})
        assert not validator.is_valid({"datasets": {"a": dataset | {"sede": 1}}})


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if blocks(page, "python") and page.name not in NOT_RUN],
    ids=lambda page: page.name,
)
def test_the_python_of_each_page_runs_and_gives_what_it_says(page, demo, monkeypatch, capsys):
    from torch.nn import Linear
    from torch.utils.data import DataLoader

    from datafactory.loaders import ClipDataset

    monkeypatch.chdir(demo.base)
    every_batch = DataLoader.__iter__
    monkeypatch.setattr(DataLoader, "__iter__", lambda loader: islice(every_batch(loader), 2))
    clips = ClipDataset("data/walks/train.lance")
    saved = []
    names = {"walks": clips, "kitchens": clips, "checkpoint": None, "epochs": 1, "save": saved.append}
    names["model"] = Linear(1, 1)
    capsys.readouterr()
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), names)
    names |= {"saved": json.dumps(saved), "printed": capsys.readouterr().out, "Path": Path}
    assert page.name in CLAIMS, "Say in CLAIMS what this page's examples give."
    assert [claim for claim in CLAIMS[page.name] if not eval(claim, names)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
