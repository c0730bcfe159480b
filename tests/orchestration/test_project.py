import json
import subprocess
import sys

import lance
import pytest

import datafactory as df
from datafactory.engine.session import Session
from datafactory.storage.garbage import find_garbage
from datafactory.storage.layout import Layout
from tests.projects import SMALL_VIDEO, snapshot


def project(lab, name="walks", lock_file="datafactory.python.lock", **settings):
    return df.Project(
        base=lab.folder, lock_file=lock_file, datasets={name: df.Video(**SMALL_VIDEO | settings)}
    )


def build(project, pool):
    session = Session(project, pool=pool)
    try:
        return session.build(*project.datasets)
    finally:
        session.release()


def test_each_build_sees_new_files_and_leaves_earlier_paths_as_they_were(lab, capsys):
    lab.file.unlink()
    lab.add("<b>.mp4").with_name("notes.xyz").touch()
    longest = [4]

    def small(dataset):
        return len(dataset.items) <= longest[0]

    walks = project(lab, checks=small)
    assert "not yet" in walks._repr_html_()
    first = walks.build(workers=1)["walks"]
    said = capsys.readouterr().err
    assert "walks: published version 1 (1 computed" in said and "such as videos/notes.xyz" in said
    before = snapshot(first.path)
    lab.add("b.mp4")
    second = walks.build("walks", workers=1, progress=False)["walks"]
    assert not capsys.readouterr().err
    assert [(each.version, len(each.items)) for each in (first, second)] == [(1, 2), (2, 4)]
    assert snapshot(first.path) == before and lance.dataset(first.path / "train.lance").count_rows() == 16
    assert (lab.out / "card.html").exists() and "version 2" in walks._repr_html_()
    assert "4 episodes" in second._repr_html_() and "data:image/jpeg" in second._repr_html_()

    longest[0] = 3
    assert not second.verify() and df.open(lab.out).verify()
    with pytest.raises(df.DataFactoryError, match=r"walks was not published\.\n  small: returned False"):
        walks.build()


def test_a_dataset_that_cannot_be_built_raises_after_the_others_are(lab):
    lab.add("a.mp4")
    both = df.Project(base=lab.folder, datasets={"lost": df.Video("nowhere/"), "walks": SMALL_VIDEO})
    with pytest.raises(df.ConfigError, match=r"^lost: .*nowhere"):
        both.build(workers=1)
    assert df.open(lab.out).version == 1


def test_projects_in_one_folder_leave_each_other_alone(lab, pool):
    lab.add("a.mp4")
    lab.build()
    pinned = (lab.folder / "datafactory.lock").read_bytes()
    assert not build(project(lab), pool).changed
    with pytest.raises(df.ConfigError, match=r"belongs to another project .*datafactory\.yaml"):
        build(project(lab, episode_frames=4), pool)

    assert build(project(lab, "mine"), pool).changed
    assert build(project(lab, "mine", episode_frames=4), pool).changed
    with pytest.raises(df.ConfigError, match=r"belongs to another project .*datafactory\.python\.lock"):
        build(project(lab, "mine", "other.lock"), pool)
    assert (lab.folder / "datafactory.lock").read_bytes() == pinned
    assert list(json.loads((lab.folder / "datafactory.python.lock").read_text())["datasets"]) == [
        "mine",
        "walks",
    ]
    garbage = find_garbage(Layout(lab.root), lab.file, ["walks"], (), 1)
    assert (garbage.others, garbage.versions) == (["mine"], {})


def test_a_project_moves_between_python_and_yaml_with_its_lock_file(lab, pool):
    lab.add("a.mp4")
    lab.file.unlink()
    build(project(lab), pool)
    (lab.folder / "datafactory.python.lock").rename(lab.folder / "datafactory.lock")
    assert not lab.configure().build(locked=True).outcome.changed
    assert lab.configure(episode_frames=4).build().outcome.changed
    lab.file.unlink()
    assert build(project(lab, lock_file="datafactory.lock"), pool).receipt.version == 3


def test_defining_a_project_loads_nothing_heavy():
    script = (
        "import sys, datafactory as df; assert 'pydantic' not in sys.modules; "
        "df.Project(datasets={'a': df.Video('a')}); "
        "assert not {'dagster', 'pandas', 'lance', 'av', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
