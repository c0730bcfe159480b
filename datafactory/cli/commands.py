"""The commands and their options. Each imports its work when it runs, so that `--help` is quick."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from datafactory.errors import DataFactoryError

_INTERRUPTED = 130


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


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> None:
        os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
        os.environ.setdefault("LANCE_LOG", "error")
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
@config_option
def plan(names: tuple[str, ...], workers: int | None) -> None:
    """Show what a build would do, and the time and disk it needs."""
    from datafactory.cli.plan import run

    run(names, workers)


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
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
@config_option
def ui(port: int) -> None:
    """Run the Dagster UI, schedules and sensors on 127.0.0.1."""
    from datafactory.cli.ui import run

    run(port)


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
