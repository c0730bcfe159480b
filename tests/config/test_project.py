import pytest

from datafactory.config import load_project
from datafactory.errors import ConfigError

HEAD = "datasets:\n  walks:\n    kind: video\n    sources: [videos/]\n"


def load(tmp_path, text):
    (tmp_path / "datafactory.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_project(tmp_path / "datafactory.yaml")


def test_defaults_are_the_recipes(tmp_path):
    project = load(tmp_path, HEAD)
    walks = project.datasets["walks"]
    assert project.root == tmp_path / "data"
    assert (walks.fps, walks.short_edge, walks.jpeg_quality, walks.episode_frames) == (15, 384, 90, 128)
    assert (walks.splits, walks.max_failed, walks.decoder, walks.labels) == ({"train": 1}, 0, "pyav", "none")


def test_the_shortest_episode_follows_the_episode_length(tmp_path):
    assert load(tmp_path, HEAD + "    episode_frames: 16\n").datasets["walks"].min_episode_frames == 16


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(tmp_path, encoding):
    assert load(tmp_path, HEAD.replace("\n", "\r\n").encode(encoding)).datasets["walks"].sources == (
        "videos/",
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            HEAD + "    shortedge: 96\n",
            "line 5: datasets.walks.shortedge: unknown key 'shortedge'. Did you mean 'short_edge'?",
        ),
        (
            HEAD + "    decoder: decrod\n",
            "line 5: datasets.walks.decoder: 'decrod' is not a choice. Did you mean 'decord'?",
        ),
        (
            HEAD + "    fps: 0\n",
            "line 5: datasets.walks.fps: should be greater than or equal to 0.001, not 0.",
        ),
        (HEAD + "    fps: yes\n", "datasets.walks.fps: should be a valid number, not True."),
        (HEAD + '    fps: "0"\n', "datasets.walks.fps: should be greater than or equal to 0.001"),
        (HEAD + '    episode_frames: "1.5"\n', "episode_frames: should be a valid integer"),
        (HEAD + "    episode_frames: x\n", "episode_frames: should be a valid integer, not 'x'."),
        (HEAD + "    min_episode_frames: 129\n", "min_episode_frames (129) is above episode_frames (128)"),
        (HEAD + "    splits: {train: 0.8, val: 0.1}\n", "the shares add up to 0.9"),
        (HEAD + "    splits: {../x: 1}\n", "'../x' cannot name a split"),
        (HEAD + "    schedule: daily\n", "'daily' is not a cron line"),
        (HEAD + "    timezone: Europe/Zurik\n", "Did you mean 'Europe/Zurich'?"),
        (HEAD + "    fps: 5\n    fps: 6\n", "line 6: 'fps' is given twice"),
        (HEAD + "    exclude: [*.mov]\n", "Put quotes around a value that starts with *"),
        (
            HEAD.replace("video\n", "vidoe\n"),
            "line 3: datasets.walks.kind: 'vidoe' is not a kind. Did you mean 'video'?",
        ),
        (HEAD.replace("walks", "../my walks"), "Did you mean 'my_walks'?"),
        (HEAD.replace("[videos/]", "[]"), "datasets.walks.sources: needs at least one entry"),
        (
            HEAD.replace("    sources: [videos/]\n", ""),
            "line 2: datasets.walks: the key 'sources' is missing",
        ),
        ("dataset: {}", "Did you mean 'datasets'?"),
        ("", "the key 'datasets' is missing"),
        ("- walks", "should be `key: value` pairs"),
        (b"\x80\x81", "is not a YAML file"),
    ],
)
def test_a_mistake_names_its_place_and_the_nearest_choice(tmp_path, text, expected):
    with pytest.raises(ConfigError) as raised:
        load(tmp_path, text)
    assert expected in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_quoted_number_is_that_number(tmp_path):
    settings = (
        "    fps: {}\n    short_edge: {}\n    splits: {{a: {}, b: 1e-1}}\n    filter: {{cuts: {{max: {}}}}}\n"
    )
    plain, quoted = (
        load(tmp_path, HEAD + settings.format(*map(spell, (7.5, 96, 0.9, 0)))).datasets["walks"]
        for spell in (str, '"{}"'.format)
    )
    assert quoted == plain
    assert (quoted.fps, quoted.short_edge, quoted.splits) == (7.5, 96, {"a": 0.9, "b": 0.1})
    text = (
        HEAD.replace("video\n", "images\n")
        + '    sizes: ["32", ["8", 9]]\n    background: "0"\n    exclude: ["007"]\n'
    )
    images = load(tmp_path, text).datasets["walks"]
    assert (images.sizes, images.background, images.exclude) == (((32, 32), (8, 9)), (0, 0, 0), ("007",))


def test_the_argument_wins_over_the_environment_and_that_over_the_current_folder(tmp_path, monkeypatch):
    for name in ("datafactory", "named", "given"):
        (tmp_path / f"{name}.yaml").write_text(HEAD)
    monkeypatch.chdir(tmp_path)
    assert load_project().file.stem == "datafactory"
    monkeypatch.setenv("DATAFACTORY_CONFIG", "named.yaml")
    monkeypatch.setenv("DATAFACTORY_ROOT", "elsewhere")
    assert load_project().file.stem == "named"
    assert load_project("given.yaml").file.stem == "given"
    assert load_project().root == tmp_path / "elsewhere"
