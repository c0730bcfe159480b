"""`datafactory ui`."""

import os
import signal
import socket
import sys
from contextlib import suppress

from datafactory.cli import card_server
from datafactory.cli.terminal import say
from datafactory.config import load_project
from datafactory.errors import ConfigError
from datafactory.orchestration.instance import dagster_home, open_instance
from datafactory.orchestration.runs import CODE_LOCATION
from datafactory.storage.layout import CARDS_URL

_HOST = "127.0.0.1"
_CARDS_OFFSET = 10_000


def run(port: int, cards_port: int | None) -> None:
    """Become `dagster dev`, with the instance that `datafactory build` records in."""
    project = load_project()
    with _listen(port, "--port"):
        cards = _listen_for_cards(port) if cards_port is None else _listen(cards_port, "--cards-port")
    open_instance(project).dispose()
    home = dagster_home(project)
    settings = {"DAGSTER_HOME": home, "DATAFACTORY_CONFIG": project.file, "PYTHONWARNINGS": "ignore"}
    settings[CARDS_URL] = f"http://{_HOST}:{cards.getsockname()[1]}"
    if project.bucket:
        settings["DATAFACTORY_WORKDIR"] = project.root
    elif "DATAFACTORY_ROOT" in os.environ:
        settings["DATAFACTORY_ROOT"] = project.root
    say(f"The UI will be at http://{_HOST}:{port}/asset-groups in a few seconds. Ctrl-C stops it.", "bold")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's `&` ignores it, and Dagster would inherit that.
    os.chdir(home)
    command = ["-m", "dagster", "dev", "-m", CODE_LOCATION, "-h", _HOST, "-p", str(port)]
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    card_server.start(cards, environment)
    os.execve(sys.executable, [sys.executable, *command, "--log-level", "warning"], environment)


def _listen_for_cards(ui_port: int) -> socket.socket:
    """On the same port at every start, so that links and tunnels keep working, or the next that is free."""
    first = ui_port + _CARDS_OFFSET if ui_port < 50_000 else ui_port - _CARDS_OFFSET
    for port in range(first, first + 100):
        with suppress(OSError):
            return socket.create_server((_HOST, port))
    return _listen(first, "--cards-port")


def _listen(port: int, option: str) -> socket.socket:
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        raise ConfigError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). Choose another with {option}."
        ) from None
