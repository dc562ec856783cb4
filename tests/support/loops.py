"""Short ways to build a loop on fake models."""

import itertools

from pyagent_patterns.resolution import EvaluatorOptimizer
from pyagent_providers import Price
from pyagent_providers.testing import FunctionLLM, ScriptedLLM

PRICE = Price(input=1, output=10)


def writer(**settings):
    """Writes "draft 1", "draft 2" and so on."""
    numbers = itertools.count(1)
    return FunctionLLM(lambda request: f"draft {next(numbers)}", **{"model": "writer", "price": PRICE} | settings)


def judge(*replies, **settings):
    """Gives its replies in order; a number stands for a verdict with that score."""
    texts = [f"SCORE: {r}\nFEEDBACK: fix {n}" if isinstance(r, int | float) else r for n, r in enumerate(replies, 1)]
    return ScriptedLLM(texts, **{"model": "judge", "price": PRICE} | settings)


def scoring(*replies, **settings):
    return EvaluatorOptimizer(writer(), judge(*replies), **settings)


def said(request):
    return [message.content for message in request.messages]


def billed(*usages):
    return sum(usage.input_tokens * PRICE.input + usage.output_tokens * PRICE.output for usage in usages) / 1e6
