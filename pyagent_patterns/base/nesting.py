"""Noticing a run that starts inside another. It would stand outside that run's cost, cap and store."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from pyagent_patterns.runtime.scope import logger
from pyagent_providers.errors import ConfigError

if TYPE_CHECKING:
    from pyagent_patterns.base.pattern import Pattern

_executing: ContextVar[Pattern | None] = ContextVar("executing", default=None)


@contextmanager
def executing(pattern: Pattern) -> Iterator[None]:
    outer = _executing.get()
    _executing.set(pattern)
    try:
        yield
    finally:
        _executing.set(outer)  # not reset(), which fails if a suspended run is closed from another context


def check_outermost(pattern: Pattern) -> None:
    outer = _executing.get()
    if outer is None:
        return
    if not type(outer).execute.__module__.startswith("pyagent_patterns."):
        raise ConfigError(
            f"{type(outer).__name__}.execute starts a run of its own, which would escape the cost and the cap. "
            "Use `await pattern.invoke(task, scope)`."
        )
    # Inside our own patterns the caller is a tool, a check or a model, and has no scope to pass on.
    logger.warning("%s is run from inside %s, whose cost and cap leave it out.", pattern.name, outer.name)
