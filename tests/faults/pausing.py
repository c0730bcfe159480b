"""Run as `sitecustomize` in every process of a build: counts its changes to files, and pauses before one.

A change belongs to a phase: `work`, `staging` or `publishing`. Each adds a byte to the file of its phase's name
beside this one. If `PAUSE_AT` is `staging 3`, the process that comes to that phase's third change makes the file
`paused` and sleeps.
"""

import os
import sys
import time
from pathlib import Path

HERE, ROOT, NAME = Path(__file__).parent, os.environ["PAUSE_ROOT"], os.environ["PAUSE_DATASET"]
STATE = f"{ROOT}/.datafactory"
CHANGES = {"open", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir"}


def phase_of(path):
    if os.path.exists(f"{STATE}/versions/{NAME}/2/.pending"):
        return "publishing"
    if os.path.exists(f"{STATE}/scratch/{NAME}/staged"):
        return "staging"
    return "work" if "/drafts/" in path else None


def count(event, arguments):
    if event not in CHANGES or (event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        return
    path = str(arguments[0])
    if path.startswith(ROOT) and not path.startswith(f"{STATE}/dagster") and (phase := phase_of(path)):
        with open(HERE / phase, "ab", buffering=0) as file:
            file.write(b".")
            is_the_one = os.environ.get("PAUSE_AT") == f"{phase} {file.tell()}"
        if is_the_one:
            (HERE / "paused").touch()
            time.sleep(1000)


sys.addaudithook(count)
