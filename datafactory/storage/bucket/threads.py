"""Running requests side by side."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TypeVar

from datafactory.storage.bucket.client import CONNECTIONS

In = TypeVar("In")
Out = TypeVar("Out")
_QUEUED_PER_THREAD = 16
_caller = threading.local()


def concurrently(
    function: Callable[[In], Out], items: Iterable[In], threads: int = CONNECTIONS
) -> Generator[Out, None, None]:
    """The results, in order.

    After an error or Ctrl-C no more items are begun, here or in the calls that `function` makes to this. So
    stopping waits for the running parts of a large file, and not for all of it.
    """
    pool, flying = ThreadPoolExecutor(threads), deque[Future[Out]]()
    errors: list[BaseException] = []
    chain = (errors, *getattr(_caller, "chain", ()))

    def guarded(item: In) -> Out:
        for stopped in filter(None, chain):
            raise stopped[0]
        _caller.chain = chain
        try:
            return function(item)
        except BaseException as error:
            errors.append(error)
            raise

    try:
        for item in items:
            flying.append(pool.submit(guarded, item))
            if len(flying) >= _QUEUED_PER_THREAD * threads:
                yield flying.popleft().result()
        while flying:
            yield flying.popleft().result()
    finally:
        errors.append(CancelledError())
        pool.shutdown(cancel_futures=True)


def for_each(function: Callable[[In], object], items: Iterable[In]) -> None:
    deque(concurrently(function, items), maxlen=0)
