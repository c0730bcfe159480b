import os
import socket
from http.client import HTTPConnection

import psutil

from datafactory.cli import card_server, ui
from datafactory.config import load_project
from datafactory.orchestration.defs import workspace_defs


def test_only_cards_are_served_only_to_this_machine_and_only_while_the_ui_lives(copied):
    (copied / "data/talks/card.html").unlink()
    others = psutil.Process().children()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        lifeline = card_server.start(
            listener, os.environ | {"DATAFACTORY_CONFIG": str(copied / "datafactory.yaml")}
        )
    (server,) = set(psutil.Process().children()).difference(others)

    def get(path, **headers):
        connection = HTTPConnection(*address, timeout=60)
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as response:
            return response.status, response.read()

    try:
        assert get("/walks") == (200, (copied / "data/walks/card.html").read_bytes())
        assert get("/walks/card.jpg") == (200, (copied / "data/walks/card.jpg").read_bytes())
        assert b"no card yet" in get("/talks")[1]
        assert {get(path)[0] for path in ("/", "/walks/receipt.json", "/../datafactory.yaml")} == {404}
        assert get("/walks", Host="elsewhere.test")[0] == 403
        (copied / "datafactory.yaml").write_text("datasets: {walks: {kind: video, sources: [a], <b>: 1}}")
        assert b"line 1: datasets.walks.&lt;b&gt;: unknown key" in get("/walks")[1]
    finally:
        os.close(lifeline)
    assert server.wait(30) == 0


def test_the_asset_links_to_its_card_only_when_cards_are_served(built, monkeypatch):
    def description():
        specs = workspace_defs(load_project(built)).resolve_all_asset_specs()
        return next(spec.description for spec in specs if spec.key.path == ["photos", "card"])

    assert "http" not in description()
    monkeypatch.setenv("DATAFACTORY_CARDS_URL", "http://127.0.0.1:1234")
    assert "(http://127.0.0.1:1234/photos)" in description()


def test_cards_get_the_same_port_at_every_start_unless_it_is_taken():
    with ui._listen_for_cards(3999) as first, ui._listen_for_cards(3999) as second:
        port = first.getsockname()[1]
        assert 13999 <= port < second.getsockname()[1]
    with ui._listen_for_cards(3999) as again:
        assert again.getsockname()[1] == port
