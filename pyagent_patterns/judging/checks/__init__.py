"""Checks in code. They run before the judge, so a draft that fails one costs no judge call."""

from collections.abc import Callable

from pyagent_patterns.judging.checks.base import Check
from pyagent_patterns.judging.checks.commands import command
from pyagent_patterns.judging.checks.syntax import python_syntax, valid_json
from pyagent_patterns.judging.checks.text import contains, excludes, max_words, min_words, regex

__all__ = [
    "Check",
    "command",
    "contains",
    "excludes",
    "max_words",
    "min_words",
    "python_syntax",
    "regex",
    "valid_json",
]

BUILT_IN: dict[str, Callable[..., Check]] = {
    factory.__name__: factory
    for factory in (max_words, min_words, contains, excludes, regex, valid_json, python_syntax, command)
}
"""The factories by the `type` that a loop file gives them."""
