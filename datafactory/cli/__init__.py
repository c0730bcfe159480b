"""The `datafactory` command."""

from datafactory.cli.commands import main

__all__ = ["main"]
