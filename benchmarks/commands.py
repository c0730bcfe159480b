"""Every command on every kind, small and large, and a build through the CLI, a UI run and Python."""

import argparse
import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import Request, urlopen

from benchmarks import harness, video_scale
from benchmarks.images_inputs import thumbnails
from benchmarks.sequences_inputs import MODALITIES, mosi

PROJECT = harness.WORK / "commands"
REAL_VIDEOS = ("flipping_a_pancake.mkv", "nasa_two_videos_audio_subs.mp4", "action_clip_mpeg4.avi")
WITHOUT_DAGSTER = """
from datafactory.config import load_project
from datafactory.engine.session import Session
with Session(load_project()) as session:
    assert session.build("set").published
"""
LAUNCH = """mutation { launchRun(executionParams: {selector: {repositoryLocationName: "datafactory.definitions",
    repositoryName: "__repository__", jobName: "build_set"}}) { ... on LaunchRunSuccess { run { id } } } }"""


def dataset(kind: str, large: bool) -> tuple[dict, list[Path]]:
    """The settings, and the sources as `init` takes them."""
    if kind == "sequences":
        folder = mosi(3000, 12) if large else mosi(12, 60)
        modalities = {name: str(folder / f"{name}.csd") for name in MODALITIES}
        return {"modalities": modalities, "pivot": "words", "labels": str(folder / "labels.csd")}, [folder]
    if kind == "images":
        sources, settings = [thumbnails(100_000 if large else 500)], {}
    elif large:
        sources, settings = [video_scale.clips(10_000, first_seed=10**6)], video_scale.SETTINGS
    else:
        sources = [harness.corpus() / "media/video" / name for name in REAL_VIDEOS]
        settings = {"episode_frames": 32}
    return {"sources": list(map(str, sources)), **settings}, sources


def cli(*words) -> float:
    return harness.run([*harness.DATAFACTORY, *words], cwd=PROJECT, quiet=True).seconds


def empty(sources: list[Path]) -> None:
    shutil.rmtree(PROJECT / "data", ignore_errors=True)
    (PROJECT / "datafactory.lock").unlink(missing_ok=True)
    harness.warm(sources[0])


@contextmanager
def ui():
    """A function that sends GraphQL to a running `datafactory ui`, as its pages do."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def ask(query: str) -> dict:
        body, headers = json.dumps({"query": query}).encode(), {"Content-Type": "application/json"}
        with urlopen(Request(f"http://127.0.0.1:{port}/graphql", body, headers)) as answer:
            return json.load(answer)["data"]

    command = [*harness.DATAFACTORY, "ui", "--port", str(port)]
    with subprocess.Popen(
        command, cwd=PROJECT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    if ask("{ assetNodes { id } }")["assetNodes"]:
                        break
                time.sleep(0.2)
            time.sleep(5)  # The daemon is still starting.
            yield ask
        finally:
            server.terminate()


def ui_run(ask) -> float:
    started = time.perf_counter()
    run = ask(LAUNCH)["launchRun"]["run"]["id"]
    query = f'{{ runOrError(runId: "{run}") {{ ... on Run {{ status }} }} }}'
    while (status := ask(query)["runOrError"]["status"]) != "SUCCESS":
        if status == "FAILURE":
            sys.exit("The run failed.")
        time.sleep(0.2)
    return time.perf_counter() - started


def measure(kind: str, large: bool, interfaces: list[str]) -> dict[str, float]:
    settings, sources = dataset(kind, large)
    shutil.rmtree(PROJECT, ignore_errors=True)
    PROJECT.mkdir()
    seconds = {"init": cli("init", *sources)}
    (PROJECT / "datafactory.yaml").write_text(json.dumps({"datasets": {"set": {"kind": kind, **settings}}}))
    if "cli" in interfaces:
        seconds["plan"] = cli("plan")
        empty(sources)
        seconds |= {"build": cli("build"), "build, nothing new": cli("build")}
        for command in ("inspect", "verify", "verify --deep", "preview"):
            seconds[command] = cli(*command.split(), "set")
        seconds["gc"] = cli("gc", "--yes")
    if "python" in interfaces:
        empty(sources)
        seconds["Python build"] = harness.run([sys.executable, "-c", WITHOUT_DAGSTER], PROJECT).seconds
    if "ui" in interfaces:
        empty(sources)
        with ui() as ask:
            seconds |= {"UI run": ui_run(ask), "UI run, nothing new": ui_run(ask)}
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    choices = {
        "kinds": ["video", "images", "sequences"],
        "sizes": ["small", "large"],
        "interfaces": ["cli", "python", "ui"],
    }
    for option, values in choices.items():
        parser.add_argument(f"--{option}", nargs="+", choices=values, default=values)
    chosen = parser.parse_args()
    columns = {
        f"{kind}, {size}": measure(kind, size == "large", chosen.interfaces)
        for kind in chosen.kinds
        for size in chosen.sizes
    }
    print("| Seconds |", " | ".join(columns), "|")
    for row in next(iter(columns.values())):
        print(f"| {row} |", " | ".join(f"{seconds[row]:.1f}" for seconds in columns.values()), "|")
    shutil.rmtree(PROJECT)


if __name__ == "__main__":
    main()
