"""Running requests and file reads side by side, in threads."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TypeVar

In = TypeVar("In")
Out = TypeVar("Out")
_QUEUED_PER_THREAD = 16
_caller = threading.local()


def concurrently(
    function: Callable[[In], Out], items: Iterable[In], threads: int = 32
) -> Generator[Out, None, None]:
    """The results, in order.

    After an error or Ctrl-C no more items are begun, here or in the calls that `function` makes to this. So
    stopping waits for the running parts of a large file, and not for all of it.
    """
    pool, flying = ThreadPoolExecutor(threads), deque[Future[Out]]()
    errors: list[BaseException] = []
    chain = (errors, *getattr(_caller, "chain", ()))

    def guarded(item: In) -> Out:
        _caller.chain = chain
        raise_if_stopped()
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


def raise_if_stopped() -> None:
    """In a function that `concurrently` runs: end it, if another item has failed or the caller has left."""
    for errors in filter(None, getattr(_caller, "chain", ())):
        raise errors[0]


def for_each(function: Callable[[In], object], items: Iterable[In]) -> None:
    deque(concurrently(function, items), maxlen=0)
