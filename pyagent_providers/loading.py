"""Slow imports, done once and off the event loop."""

import asyncio
import threading
from collections.abc import Callable

_done: set[Callable[[], object]] = set()
# Threads that import overlapping packages at once can see half-made modules.
_lock = threading.Lock()


async def load_once(loader: Callable[[], object]) -> None:
    """Run `loader` in a thread, unless it has already run to its end."""
    if loader not in _done:
        await asyncio.to_thread(_load, loader)


def _load(loader: Callable[[], object]) -> None:
    with _lock:
        if loader not in _done:
            loader()
            _done.add(loader)
