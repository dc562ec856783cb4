"""The loop without scores: a critic approves, or says what to fix."""

from collections.abc import Callable, Sequence
from typing import Any

from pyagent_patterns.base.agent import Agent, as_agent
from pyagent_patterns.resolution.evaluator_optimizer import EvaluatorOptimizer
from pyagent_providers.protocol import LLM


class CrossReflection(EvaluatorOptimizer):
    """The generator drafts, and another agent approves or writes a critique."""

    _approves = True

    def __init__(
        self,
        generator: Agent | LLM,
        evaluator: Agent | LLM,
        *,
        checks: Sequence[Callable[[str], Any]] = (),
        max_rounds: int = 3,
        name: str | None = None,
    ) -> None:
        critic = as_agent("evaluator", evaluator, "critic")
        super().__init__(generator, critic, checks=checks, max_rounds=max_rounds, name=name)


class SelfReflection(CrossReflection):
    """The generator's own model is its critic, in a conversation of its own."""

    def __init__(
        self,
        generator: Agent | LLM,
        *,
        checks: Sequence[Callable[[str], Any]] = (),
        max_rounds: int = 3,
        name: str | None = None,
    ) -> None:
        llm = as_agent("generator", generator, "generator").llm
        super().__init__(generator, llm, checks=checks, max_rounds=max_rounds, name=name)
