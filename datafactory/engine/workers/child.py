"""A worker process: runs the generator functions that it is sent, and streams back what they yield."""

import ctypes
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from importlib import import_module
from queue import SimpleQueue
from typing import IO, Any

from datafactory import heartbeat

_REPORT_SECONDS = 0.1
_PR_SET_PDEATHSIG = 1


class _Channel:
    """Sends `(values, finished, error)` messages, gathering values that come in quick succession."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.values: list[Any] = []
        self._pipe = pipe
        self._sent_at = 0.0

    def send_if_due(self) -> None:
        if time.monotonic() - self._sent_at > _REPORT_SECONDS:
            self.send()

    def send(self, finished: bool = False, error: str | None = None) -> None:
        self._pipe.write(pickle.dumps((self.values, finished, error), pickle.HIGHEST_PROTOCOL))
        self._pipe.flush()
        self.values, self._sent_at = [], time.monotonic()


def main(module: str) -> None:
    """Import `module`, then serve tasks from standard input until that closes."""
    if sys.platform == "linux":
        # Unlike the listening thread, this also ends a worker that is stuck in a library.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    channel = _Channel(os.fdopen(os.dup(1), "wb"))
    heartbeat.listeners.append(channel.send_if_due)
    os.dup2(2, 1)  # What libraries print must not reach the channel.
    inbox: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(inbox,), daemon=True).start()
    import_module(module)
    while True:
        message = inbox.get()
        try:
            function, arguments = pickle.loads(message)
            for value in function(*arguments):
                channel.values.append(value)
                channel.send_if_due()
        except Exception as error:
            traceback.print_exc()
            channel.send(True, f"{type(error).__name__}: {error}")
        else:
            channel.send(True)


def _listen(inbox: SimpleQueue[bytes]) -> None:
    try:
        while True:
            inbox.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)  # The parent has gone.
