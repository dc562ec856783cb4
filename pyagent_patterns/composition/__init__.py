"""Patterns made of other patterns."""

from pyagent_patterns.composition.orchestrator_workers import OrchestratorWorkers
from pyagent_patterns.composition.pipeline import Pipeline
from pyagent_patterns.composition.plans import InvalidPlan

__all__ = ["InvalidPlan", "OrchestratorWorkers", "Pipeline"]
