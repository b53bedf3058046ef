"""Blocking work, kept off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar, TypeVarTuple

Result = TypeVar("Result")
Args = TypeVarTuple("Args")


async def in_thread(function: Callable[[*Args], Result], *args: *Args) -> Result:
    """Like `asyncio.to_thread`, but a call that never returns cannot hold up the exit."""
    future: Future[Result] = Future()

    def run() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*args))
            except Exception as error:
                future.set_exception(error)

    while True:
        try:
            threading.Thread(target=run, daemon=True).start()
        except RuntimeError:  # at the limit on processes, which must not end the exporter
            await asyncio.sleep(1)
        else:
            return await asyncio.wrap_future(future)
