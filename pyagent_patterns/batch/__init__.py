"""Loop files, task files, and many runs under one cap."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyagent_patterns.batch.api import run_batch
    from pyagent_patterns.batch.loop_file import load_loop
    from pyagent_patterns.batch.loop_spec import Variant
    from pyagent_patterns.batch.summary import BatchSummary

__all__ = ["BatchSummary", "Variant", "load_loop", "run_batch"]

# On first use, so that a command that only reads a loop file does not load the runner and the store.
_MODULES = {"BatchSummary": "summary", "Variant": "loop_spec", "load_loop": "loop_file", "run_batch": "api"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
