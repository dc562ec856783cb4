"""Tokens and dollars for each passed output, with a brief of 4,000 tokens. Simulated: no vendor is called.

The requests are real ones, sent through the SDKs. A loopback server counts four bytes to a token and applies each
vendor's documented cache rules, and genai-prices prices its ledger.
"""

import asyncio
import hashlib
import math
import re
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

import genai_prices

from benchmarks import workload
from benchmarks.contestants.by_hand import ASKERS
from benchmarks.contestants.ours import loop_on, model
from benchmarks.printing import at_most, table
from pyagent_providers import Usage
from tests.support.vendor import Answer, Vendor, tokens

MODELS = {"anthropic": "claude-sonnet-5-5", "openai": "gpt-6.2-sol"}
ROWS = 20
MAX_ROUNDS = 4
BRIEF = workload.prose(4 * 4000)
OPENAI_MINIMUM = 1024


class Job(NamedTuple):
    passes_in: int
    guide: str = ""
    """What both system prompts start with, in every row."""

    def task(self, ticket):
        return workload.task(ticket) if self.guide else workload.task(ticket, len(BRIEF))


JOBS = {
    "in the task, 4 rounds": Job(4),
    "in the system prompts, 4 rounds": Job(4, BRIEF + "\n\n"),
    "in the task, 1 round": Job(1),
}


class OpenAICache:
    """From GPT-5.6 on, a prefix is stored at a marked block and at a request's end, and matched there exactly."""

    def __init__(self):
        self.stored = set()

    def usage(self, request, written):
        digest, total, prefixes, marked = hashlib.sha256(), 0, [], []
        for turn in request.turns:
            for block in [{"text": turn["content"]}] if isinstance(turn["content"], str) else turn["content"]:
                digest.update(f"{turn['role']}\0{block['text']}\0".encode())
                total += tokens(block["text"])
                prefixes.append((digest.digest(), total))
                if "prompt_cache_breakpoint" in block:
                    marked.append(prefixes[-1])
        read = max((size for key, size in prefixes if key in self.stored), default=0)
        self.stored.update(key for key, size in (*marked[-3:], prefixes[-1]) if size >= OPENAI_MINIMUM)
        return Usage(total, written, read, total - read if total >= OPENAI_MINIMUM else 0)


def answer(job, cache, request):
    sent = str(request.turns)
    latest = max(map(int, re.findall(r"version-(\d+)", sent)), default=0)
    if request.system.endswith(workload.EDITOR):
        text = "SCORE: {}\nFEEDBACK: {}".format(*workload.verdict(latest, job.passes_in))
    else:
        text = workload.draft(int(re.search(r"ticket-(\d+)", sent)[1]), latest + 1)
    return Answer(text, usage=None if request.api == "anthropic" else cache.usage(request, tokens(text)))


@asynccontextmanager
async def by_hand(vendor, protocol, job, **params):
    async with ASKERS[protocol](vendor.url, MODELS[protocol], **params) as ask:
        yield partial(workload.by_hand, lambda system, turns: ask(job.guide + system, turns), rounds=MAX_ROUNDS)


@asynccontextmanager
async def ours(vendor, protocol, job, history="full"):
    # OpenAI's own servers get the marks by default, and this one must be named as a gateway would be.
    loop = loop_on(model(vendor.url, protocol, MODELS[protocol], cache=True), MAX_ROUNDS, history, job.guide)
    reported = []

    async def run(task):
        result = await loop.run(task)
        reported.append(result.cost_estimate)
        return result.output

    yield run
    if not math.isclose(sum(reported), price(protocol, vendor).total):
        raise AssertionError(f"The runs reported ${sum(reported)}, and the ledger has {price(protocol, vendor)}.")


BY_HAND, OURS = "By hand", "pyagent-loop"
TOP_LEVEL = "By hand, with a top-level `cache_control`"
CONTESTANTS = {
    BY_HAND: by_hand,
    TOP_LEVEL: partial(by_hand, cache_control={"type": "ephemeral"}),
    OURS: ours,
    'pyagent-loop, `history="best"`': partial(ours, history="best"),
}


class Bill(NamedTuple):
    usage: Usage
    input: float
    total: float


def price(protocol, vendor):
    names = "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"
    usages = (genai_prices.Usage(**{name: getattr(each.usage, name) for name in names}) for each in vendor.ledger)
    prices = [genai_prices.calc_price(usage, MODELS[protocol], provider_id=protocol) for usage in usages]
    return Bill(vendor.total, float(sum(p.input_price for p in prices)), float(sum(p.total_price for p in prices)))


async def measure(contestant, protocol, job):
    with Vendor(partial(answer, job, OpenAICache())) as vendor:
        async with contestant(vendor, protocol, job) as run:
            for ticket in range(1000, 1000 + ROWS):
                if await run(job.task(ticket)) != workload.draft(ticket, job.passes_in):
                    raise AssertionError(f"Ticket {ticket} did not end with the draft that passed.")
    if len(vendor.ledger) != 2 * job.passes_in * ROWS:
        raise AssertionError(f"{len(vendor.ledger)} calls were made.")
    return price(protocol, vendor)


async def report():
    ratios, first = {}, next(iter(JOBS))
    detailed = []
    for protocol, name in MODELS.items():
        for label, contestant in CONTESTANTS.items():
            if label == TOP_LEVEL and protocol != "anthropic":
                continue
            bills = {title: await measure(contestant, protocol, job) for title, job in JOBS.items()}
            if label == BY_HAND:
                base = bills
            ratios[name, label] = [bills[title].input / base[title].input for title in JOBS]
            usage, spent, total = bills[first]
            counts = usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens, usage.output_tokens
            dollars = (f"${usd / ROWS:.4f}" for usd in (spent, total))
            detailed.append((name, label, *(f"{count / ROWS:,.0f}" for count in counts), *dollars))
    print(f"For each passed output, with the brief {first}:\n")
    table(("Model", "Loop", "Input tokens", "Read", "Written", "Output tokens", "Input cost", "Whole cost"), detailed)
    print("Input cost, to the hand-written loop's:\n")
    rows = [(*key, *(f"{ratio:.2f}" for ratio in row)) for key, row in ratios.items() if key[1] != BY_HAND]
    table(("Model", "Loop", *(f"Brief {title}" for title in JOBS)), rows)
    at_most("Input cost on Anthropic to the hand-written loop's", ratios[MODELS["anthropic"], OURS][0], 0.6)


def main():
    asyncio.run(report())
