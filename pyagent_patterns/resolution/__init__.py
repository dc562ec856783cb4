"""Loops that revise a draft until it passes."""

from pyagent_patterns.resolution.evaluator_optimizer import EvaluatorOptimizer
from pyagent_patterns.resolution.reflection import CrossReflection, SelfReflection

__all__ = ["CrossReflection", "EvaluatorOptimizer", "SelfReflection"]
