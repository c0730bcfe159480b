"""Writing cards, and reading them back as other programs do."""

import base64
import io
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
from markdown_it import MarkdownIt
from PIL import Image

from datafactory.config import load_project
from datafactory.report.writing import write_card
from datafactory.storage.layout import published_folder

FILES = ("card.html", "card.md", "card.jpg", "croissant.json")
ODD = "<img src=x onerror=\"y\"> [a](b) *c* | {{ 7 }} &amp; 'é猫'"
COLOURS = {"black": (5, 5, 5), "dim": (40, 40, 60), "white": (250, 250, 250)}


def write_cards(folder, *names):
    """Returns what the build would say."""
    messages, project = [], load_project(folder)
    for name in names or project.datasets:
        write_card(published_folder(project, name), messages.append)
    return messages


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()
        self.handle_data, self.handle_endtag = self.tree.data, self.tree.end

    def handle_startendtag(self, tag, attributes):
        self.handle_starttag(tag, attributes)

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, dict(attributes))
        if tag in ("meta", "link", "img"):
            self.tree.end(tag)


def parse(html):
    parser = _Parser()
    parser.feed(f"<root>{html}</root>")
    return parser.tree.close()


def page(folder):
    return parse((folder / "card.html").read_text())


def markdown(folder):
    """Rendered with raw HTML allowed, as many viewers do."""
    return parse(MarkdownIt("commonmark").enable("table").render((folder / "card.md").read_text()))


def words(element):
    return " ".join(" ".join(element.itertext()).split())


def rows(element):
    return [[words(cell) for cell in row if cell.get("class") != "bar"] for row in element.iter("tr")]


def section(root, name):
    return root.find(f".//section[@id='{name}']")


def strip(root, title):
    return next(each for each in root.findall(".//div[@class='strip']") if words(each[0]).startswith(title))


def pixels(image):
    jpeg = base64.b64decode(image.get("src").removeprefix("data:image/jpeg;base64,"))
    return np.asarray(Image.open(io.BytesIO(jpeg)))
