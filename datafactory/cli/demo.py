"""`datafactory demo`."""

import shlex
from pathlib import Path

from datafactory.cli.build import build
from datafactory.cli.terminal import err, print_table, say, short_path
from datafactory.demo import load_demo


def run(folder: Path, workers: int | None) -> int:
    say(f"Making sample inputs in {folder}")
    project = load_demo(folder)
    status = build(project, dict.fromkeys(project.datasets), workers=workers)
    if not status:
        first = next(iter(project.datasets))
        say("\nTry next:", "bold")
        steps = [
            (f"cd {shlex.quote(short_path(project.base))}", ""),
            (f"datafactory inspect {first}", "# what was published"),
            (f"datafactory preview {first} -o {first}.mp4", "# a few episodes as a clip"),
            ("datafactory ui", "# lineage, checks and each dataset's card in a browser"),
            ("datafactory build", "# again, after you change datafactory.yaml or add a file"),
        ]
        print_table(["", ""], steps, console=err)
    return status
