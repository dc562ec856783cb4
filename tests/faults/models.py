"""Each hosted adapter on its default settings, and a loop of three rounds that the loopback vendor can answer."""

import re

from pyagent_patterns.base import Agent
from pyagent_patterns.resolution import EvaluatorOptimizer
from pyagent_providers import AnthropicLLM, LiteLLM, OpenAILLM

WRITER, JUDGE = "You write.", "You judge."
_ADAPTERS = {
    "chat": (OpenAILLM, "gpt-6-luna", "/v1", {}),
    "responses": (OpenAILLM, "gpt-6-luna", "/v1", {"api": "responses"}),
    "anthropic": (AnthropicLLM, "claude-haiku-5-5", "", {}),
    "litellm-openai": (LiteLLM, "openai/gpt-4o", "/v1", {}),
    "litellm-anthropic": (LiteLLM, "anthropic/claude-haiku-5-5", "", {}),
}
ADAPTERS = list(_ADAPTERS)


def model(adapter, url, **settings):
    kind, name, path, own = _ADAPTERS[adapter]
    return kind(name, base_url=url + path, api_key="not-a-key", **own, **settings)


def loop_on(llm, **settings):
    return EvaluatorOptimizer(Agent("writer", llm, WRITER), Agent("judge", llm, JUDGE), **settings)


def task_of(request):
    return int(re.search(r"task (\d+)", str(request.turns))[1])


def answer(request):
    """Only the third draft passes."""
    if request.system == JUDGE:
        return "SCORE: 9" if "Draft 3" in request.prompt else "SCORE: 4\nFEEDBACK: Say more."
    return f"Draft {1 + sum(turn.get('role') == 'assistant' for turn in request.turns)} for task {task_of(request)}."
