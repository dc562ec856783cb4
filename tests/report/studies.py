"""Results of lift and calibrate, measured on fake models."""

import re

from pyagent_patterns.analysis import calibrate, lift
from pyagent_patterns.judging import checks
from pyagent_patterns.resolution import EvaluatorOptimizer
from pyagent_providers.testing import FunctionLLM
from tests.support.loops import PRICE


def _loop(feedback):
    """A revision scores 9, a first draft 3, and "quality N" scores N."""

    def score(request):
        found = re.search(r"quality (\d)", request.messages[-1].content)
        return f"SCORE: {found[1]}\nFEEDBACK: {feedback}"

    writer = FunctionLLM(lambda request: f"quality {9 if len(request.messages) > 2 else 3}", price=PRICE)
    return EvaluatorOptimizer(writer, FunctionLLM(score, price=PRICE), name="taglines")


async def a_lift(store, tasks=12, **settings):
    settings = {"referee": [checks.contains("quality 9")]} | settings
    return await lift(_loop("More."), [{"task": f"task {n}"} for n in range(tasks)], store=store, **settings)


async def a_calibration(store, examples=60, feedback="More."):
    rows = [
        {"task": f"task {n}", "output": f"quality {n % 10}", "label": "pass" if n % 10 >= 5 else "fail"}
        for n in range(examples)
    ]
    return await calibrate(_loop(feedback), rows, store=store)
