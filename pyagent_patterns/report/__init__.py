"""Views of results, for the terminal and in HTML."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyagent_patterns.report.html.writing import Report, write_report

__all__ = ["Report", "write_report"]


# On first use, since every command imports this package for its terminal views.
def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.html.writing"), name)


def __dir__() -> list[str]:
    return __all__
