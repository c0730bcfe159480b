"""Functions for workers, in a module that is quick to import."""

import os
import time

import msgspec

from datafactory.errors import BadInput


class Kept(msgspec.Struct):
    blobs: tuple[str]


def square(number, _):
    if number == "bad":
        raise BadInput("not a number")
    if number == "crash":
        os._exit(1)
    if number == "hang":
        time.sleep(60)
    return number**2


def keep(text, blobs):
    (draft := blobs.draft(".txt")).write_text(text)
    return Kept((blobs.keep(draft),))
