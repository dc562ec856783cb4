"""What a pattern made of other patterns accepts."""

from collections.abc import Sequence
from typing import Any

from pyagent_patterns.base.agent import Agent
from pyagent_patterns.base.pattern import Pattern
from pyagent_providers.errors import ConfigError
from pyagent_providers.protocol import LLM

MAX_PARTS = 100


def patterns_in(setting: str, given: Any, kind: str) -> tuple[Pattern, ...]:
    if not isinstance(given, Sequence) or not 1 <= len(given) <= MAX_PARTS:
        raise ConfigError(f"{setting} must be a list of 1 to {MAX_PARTS} patterns.")
    return tuple(a_pattern(f"Entry {n} of {setting}", each, f"{kind}_{n}") for n, each in enumerate(given, 1))


def a_pattern(setting: str, given: Any, name: str) -> Pattern:
    """A bare model stands for an agent of that `name`."""
    if isinstance(given, LLM):
        return Agent(name, given)
    if not isinstance(given, Pattern):
        raise ConfigError(f"{setting} must be an Agent, a loop or another pattern, not {type(given).__name__}.")
    return given
