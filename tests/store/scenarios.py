"""Runs with each feature, whose models answer by the request alone, so that every process gets the same answers.

As a program, it runs one and kills itself some SECONDS after its Nth charge: NAME STORE LEDGER N SECONDS [MAX_COST]
"""

import asyncio
import json
import os
import signal
import sys
import threading
import zlib

from pyagent_patterns import PyAgentError
from pyagent_patterns.base import Agent
from pyagent_patterns.composition import OrchestratorWorkers, Pipeline
from pyagent_patterns.judging import checks
from pyagent_patterns.resolution import EvaluatorOptimizer
from pyagent_patterns.store import Store
from pyagent_providers import Price, ProviderUnavailable, Reply, ToolCall
from pyagent_providers.testing import FunctionLLM

TASK = "Write a tagline."
PRICE = Price(input=1, output=4)


class Bill:
    """The vendor's side: what was asked of it, and what it charges, which it does before it answers."""

    def __init__(self):
        self.charges, self.tool_uses = [], []

    def model(self, name, answer):
        return _Billed(self, answer, model=name, price=PRICE, max_tokens=400)

    async def charge(self, usd):
        self.charges.append(usd)
        await asyncio.sleep(0)


class _DoomedBill(Bill):
    def __init__(self, path, last, seconds):
        super().__init__()
        self.path, self.last = path, last
        self.killer = threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGKILL))

    async def charge(self, usd):
        self.charges.append(usd)
        with open(self.path, "a") as ledger:
            ledger.write(f"{usd!r}\n")
        if len(self.charges) == self.last:
            self.killer.start()
        await asyncio.sleep(0.01)


class _Billed(FunctionLLM):
    def __init__(self, bill, answer, **settings):
        super().__init__(answer, **settings)
        self.bill = bill

    async def complete(self, request):
        reply = await super().complete(request)
        usage = reply.usage
        await self.bill.charge((usage.input_tokens * PRICE.input + usage.output_tokens * PRICE.output) / 1e6)
        return reply


def write(request):
    version = 1 + sum(message.role == "assistant" and not message.tool_calls for message in request.messages)
    mark = zlib.crc32(repr(request.messages).encode())  # any difference in a replayed conversation shows in the output
    return f"version-{version} {mark:08x} " + "word " * 250


def judge(request):
    return "SCORE: 9" if "version-3" in request.messages[-1].content else "SCORE: 4\nFEEDBACK: Sharper."


def write_with_a_tool(request):
    if request.messages[-1].role == "tool":
        return write(request)
    return Reply("", tool_calls=(ToolCall("call-1", "look_up", '{"word": "kettle"}'),))


def down(request):
    raise ProviderUnavailable("The judge is down.")


def plan(request):
    return json.dumps({"subtasks": [{"worker": "loop", "task": "One."}, {"worker": "helper", "task": "Two."}]})


def plain(bill, **settings):
    settings = {"evaluator": bill.model("judge", judge), "name": "loop"} | settings
    return EvaluatorOptimizer(bill.model("writer", write), **settings)


def tools(bill):
    def look_up(word: str) -> str:
        bill.tool_uses.append(word)
        return word.upper()

    writer = Agent("writer", bill.model("writer", write_with_a_tool), tools=[look_up])
    return EvaluatorOptimizer(writer, bill.model("judge", judge), checks=[checks.max_words(300)])


def panel(bill, third=judge):
    return plain(bill, evaluator=[bill.model("a", judge), bill.model("b", judge), bill.model("c", third)])


SCENARIOS = {
    "plain": plain,
    "tools": tools,
    "panel": panel,
    "panel_with_a_judge_down": lambda bill: panel(bill, down),
    "candidates": lambda bill: plain(bill, candidates=2),
    "pipeline": lambda bill: Pipeline([Agent("outline", bill.model("writer", write)), plain(bill)]),
    "orchestrator": lambda bill: OrchestratorWorkers(
        bill.model("planner", plan),
        [plain(bill), Agent("helper", bill.model("writer", write))],
        merger=Agent("merger", bill.model("writer", write)),
    ),
}


async def outcome(pattern, store, **options):
    """The result, whether it was returned or came with an error."""
    try:
        return await pattern.run(TASK, store=store, run_id="run", **options)
    except PyAgentError as error:
        if error.result is None:
            raise
        return error.result


if __name__ == "__main__":
    name, store_path, ledger_path, last, seconds, *cap = sys.argv[1:]
    pattern = SCENARIOS[name](_DoomedBill(ledger_path, int(last), float(seconds)))
    asyncio.run(outcome(pattern, Store(store_path), max_cost=float(cap[0]) if cap else None))
