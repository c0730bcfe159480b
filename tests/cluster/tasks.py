"""Stage functions that the nodes import."""

import os
import time
from pathlib import Path

from datafactory.heartbeat import beat


def act(payload, _):
    """Note which node began it, do as the word says, and give the node's name."""
    word, log = payload
    with open(log, "a") as file:
        file.write(f"{word} {os.environ['NODE']}\n")
    if word == "crash":
        os.abort()
    if word == "hang":
        time.sleep(600)
    if word == "threads":
        return os.environ["OMP_NUM_THREADS"] + os.environ["LANCE_CPU_THREADS"]
    while word.startswith("hold") and not Path(log).with_name("release").exists():
        beat()
        time.sleep(0.02)
    return os.environ["NODE"]


def surroundings(release=None):
    """A task that gives its node and its GPUs, and then waits for the file `release`."""
    yield os.environ["NODE"], os.environ.get("CUDA_VISIBLE_DEVICES")
    while release and not release.exists():
        beat()
        time.sleep(0.02)
