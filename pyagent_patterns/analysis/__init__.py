"""What the runs say: quality over time, whether the loop is worth its cost, and whether the judge can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pyagent_patterns.analysis.calibration_results import Calibration
    from pyagent_patterns.analysis.calibration_running import calibrate
    from pyagent_patterns.analysis.comparison import Comparison, compare
    from pyagent_patterns.analysis.lift_results import Lift
    from pyagent_patterns.analysis.lift_running import lift
    from pyagent_patterns.analysis.trends import Stats, stats
    from pyagent_patterns.analysis.tuning import Tuning, tune

__all__ = ["Calibration", "Comparison", "Lift", "Stats", "Tuning", "calibrate", "compare", "lift", "stats", "tune"]

# On first use, so that reading a store does not load the batch runner.
_MODULES = {
    "Calibration": "calibration_results",
    "Comparison": "comparison",
    "Lift": "lift_results",
    "Stats": "trends",
    "Tuning": "tuning",
    "calibrate": "calibration_running",
    "compare": "comparison",
    "lift": "lift_running",
    "stats": "trends",
    "tune": "tuning",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
