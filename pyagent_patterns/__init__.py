"""Make a model's output meet a bar: draft, judge, revise."""

import logging

from pyagent_patterns.runtime.errors import BudgetExceeded, RunChanged, RunTimeout
from pyagent_providers.errors import ConfigError, PyAgentError

__all__ = ["BudgetExceeded", "ConfigError", "PyAgentError", "RunChanged", "RunTimeout"]

# Without a handler, Python would print our warnings to stderr.
logging.getLogger(__name__).addHandler(logging.NullHandler())
