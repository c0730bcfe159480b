"""The `cluster` setting."""

import re
from typing import Annotated

from pydantic import AfterValidator

from datafactory.config.dataset import Text

LOCAL = "local"
_ADDRESS = re.compile(r"(?:[\w-]{1,63}(?:\.[\w-]{1,63})*|\[[0-9a-fA-F:.]+\]):(\d{1,5})", re.ASCII)


def checked_address(text: str) -> str:
    match = _ADDRESS.fullmatch(text)
    if text in (LOCAL, "auto") or (match and 0 < int(match[1]) < 65536):
        return text
    shown = f"a {text.partition('://')[0]:.20}:// URL" if "://" in text else f"{text!r:.80}"
    raise ValueError(
        f"{shown} is not the address of a Ray head. Give the HOST:PORT that `ray start --head` printed, "
        f"such as head:6379, or `auto` for the cluster that this machine is in, or `{LOCAL}` for none."
    )


Address = Annotated[Text, AfterValidator(checked_address)]
