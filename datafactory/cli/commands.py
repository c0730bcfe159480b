"""The commands and their options. Each imports its work when it runs, so that `--help` is quick."""

import io
import os
import sys
from collections.abc import Callable
from gc import freeze, set_threshold
from pathlib import Path
from typing import Any

import click

from datafactory.errors import DataFactoryError

_INTERRUPTED = 130
_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000  # At Python's default, collecting takes a fifth of a small build.


def _remember_config(context: click.Context, _: click.Parameter, file: str | None) -> None:
    if file:
        os.environ["DATAFACTORY_CONFIG"] = os.path.abspath(file)


config_option: Callable[[Any], Any] = click.option(
    "-c",
    "--config",
    metavar="FILE",
    expose_value=False,
    callback=_remember_config,
    help="The config file.  [default: $DATAFACTORY_CONFIG, or ./datafactory.yaml]",
)
workers_option = click.option(
    "--workers",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="Worker processes.  [default: all usable cores]",
)
cluster_option = click.option(
    "--cluster",
    metavar="ADDRESS",
    help="Run the tasks on a Ray cluster: HOST:PORT, auto, or local for none.  [default: the config's]",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> None:
        os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
        os.environ.setdefault("LANCE_LOG", "error")
        # Arrow's own allocator keeps what it frees, a quarter of the memory of a large build.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack letters that names have.
            sys.stdout.reconfigure(errors="backslashreplace")
        set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        try:
            status = super().invoke(ctx)
        except DataFactoryError as error:
            click.echo(f"Error: {error}", err=True)
            status = error.exit_status
        except KeyboardInterrupt:
            click.echo("Stopped. Finished work is kept, and the next build goes on from there.", err=True)
            status = _INTERRUPTED
        except BrokenPipeError:
            raise
        except OSError as error:
            click.echo(f"Error: {error}", err=True)
            status = 1
        freeze()  # Spares the exit a walk over everything that Dagster loaded.
        sys.exit(status or 0)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="datafactory")
@config_option
def main() -> None:
    """Raw videos, images and multimodal features to verified, versioned training sets.

    \b
    Start with:  datafactory init my_videos/ && datafactory build
    """


@main.command()
@click.argument("folder", metavar="[DIR]", default="demo", type=click.Path(path_type=Path))
@workers_option
def demo(folder: Path, workers: int | None) -> int:
    """Make sample inputs and build them. Needs no network."""
    from datafactory.cli.demo import run

    return run(folder, workers)


@main.command()
@click.argument("sources", metavar="[PATH or URL]...", nargs=-1)
@config_option
def init(sources: tuple[str, ...]) -> None:
    """Write a commented datafactory.yaml for these sources."""
    from datafactory.cli.init import run

    run(sources)


@main.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@workers_option
@cluster_option
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@click.option("--locked", is_flag=True, help="Build exactly what the lock file pins, or list what differs.")
@click.option(
    "--stall-seconds",
    type=click.FloatRange(min=0, min_open=True),
    metavar="S",
    help="How long a task may show no progress before it is retried.  [default: 60]",
)
@config_option
def build(names: tuple[str, ...], as_json: bool, **settings: Any) -> int:
    """Build, audit and publish the named datasets, or all of them."""
    from datafactory.cli.build import run

    return run(names, as_json, **{key: value for key, value in settings.items() if value is not None})


@main.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@workers_option
@cluster_option
@config_option
def plan(names: tuple[str, ...], workers: int | None, cluster: str | None) -> None:
    """Show what a build would do, and the time and disk it needs."""
    from datafactory.cli.plan import run

    run(names, workers, cluster)


@main.command()
@click.argument("names", metavar="[NAME]...", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")
@config_option
def status(names: tuple[str, ...], as_json: bool) -> None:
    """Show what is out of date and why, without building."""
    from datafactory.cli.status import run

    run(names, as_json)


@main.command()
@click.argument("target", metavar="NAME or PATH")
@click.option("--diff", nargs=2, type=int, metavar="OLD NEW", help="Show what changed between two versions.")
@config_option
def inspect(target: str, diff: tuple[int, int] | None) -> None:
    """Show counts, schema, sources and versions."""
    from datafactory.cli.inspect import run

    run(target, diff)


@main.command()
@click.argument("target", metavar="NAME or PATH")
@click.option("--deep", is_flag=True, help="Also hash every source and every stored byte again.")
@config_option
def verify(target: str, deep: bool) -> int:
    """Run the audits on what is published, or on data made elsewhere."""
    from datafactory.cli.verify import run

    return run(target, deep)


@main.command()
@click.argument("target", metavar="NAME or PATH")
@click.argument("names", metavar="[ITEM]...", nargs=-1)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="A new .jpg or .png for a sheet, or .mp4, .mov, .mkv or .webm for a clip.  [default: NAME-preview.jpg]",
)
@click.option("-n", "--count", type=click.IntRange(1, 100), metavar="N", help="How many items to choose.")
@click.option("--split", metavar="NAME", help="Only from this split.")
@click.option("--label", metavar="CLASS", help="Only of this class.")
@click.option("--source", metavar="GLOB", help="Only from these sources.")
@click.option("--lowest", metavar="SIGNAL", help="Those lowest in a signal, such as brightness.")
@click.option("--highest", metavar="SIGNAL", help="Those highest in a signal, such as motion.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Makes the random choice repeat.")
@click.option(
    "--version", type=click.IntRange(1), metavar="N", help="A kept version.  [default: the current]"
)
@config_option
def preview(target: str, output: Path | None, version: int | None, **choice: Any) -> None:
    """Write episodes or samples as a contact sheet or a clip.

    An ITEM is like 3, val:3 or train:0-7. Without any, they are chosen at random.
    """
    from datafactory.cli.preview import Choice, run

    run(target, output, version, Choice(**choice))


@main.command()
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
@click.option(
    "--cards-port",
    type=click.IntRange(0, 65535),
    help="For the dataset cards.  [default: --port + 10000]",
)
@config_option
def ui(port: int, cards_port: int | None) -> None:
    """Run the Dagster UI, schedules and sensors on 127.0.0.1."""
    from datafactory.cli.ui import run

    run(port, cards_port)


@main.command()
@click.option(
    "--keep", type=click.IntRange(1), default=1, metavar="N", help="Versions to keep.  [default: the current]"
)
@click.option("--downloads", is_flag=True, help="Also remove downloads. The next build fetches them again.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("-n", "--dry-run", is_flag=True, help="Only show what would go.")
@config_option
def gc(keep: int, downloads: bool, yes: bool, dry_run: bool) -> None:
    """Free cache entries and old versions, after showing what goes."""
    from datafactory.cli.gc import run

    run(keep, downloads, yes, dry_run)


@main.command()
@click.argument("records", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def restore(records: Path, folder: Path) -> None:
    """Write the images in a TFRecord file back to image files."""
    from datafactory.images import restore

    click.echo(f"Wrote {restore(records, folder):,} images to {folder}.", err=True)
