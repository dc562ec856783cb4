"""CPU for one run of 3 rounds, at 64 runs at once, beside the floor, hand-written loops and peers."""

from contextlib import ExitStack
from statistics import median

from benchmarks.printing import at_most, table
from benchmarks.processes import contestant, pinned, server

CONCURRENCY = 64
RUNS = 128
TURNS = 9

FLOOR = "Raw aiohttp (the floor)"
OURS = {"openai": "pyagent-loop, OpenAI", "anthropic": "pyagent-loop, Anthropic"}
BY_HAND = {"openai": "By hand, default openai SDK", "anthropic": "By hand, default anthropic SDK"}
OURS_DURABLE = "pyagent-loop, OpenAI, with OTLP export and the store"
LANGGRAPH_DURABLE = f"LangGraph {pinned('langgraph')} with its SQLite checkpointer"


def field(receiver):
    return {
        FLOOR: ("floor", {}),
        **{label: ("ours", {"protocol": protocol}) for protocol, label in OURS.items()},
        OURS_DURABLE: ("ours", {"stored": True, "export_to": receiver}),
        **{label: ("by_hand", {"protocol": protocol}) for protocol, label in BY_HAND.items()},
        "By hand, openai SDK on aiohttp with raw responses": ("by_hand_tuned", {}),
        f"DSPy {pinned('dspy')}": ("on_dspy", {"peer": True}),
        f"LangGraph {pinned('langgraph')}": ("on_langgraph", {"peer": True}),
        LANGGRAPH_DURABLE: ("on_langgraph", {"peer": True, "stored": True}),
        f"openai-agents {pinned('openai-agents')}": ("on_openai_agents", {"peer": True}),
        f"pydantic-ai {pinned('pydantic-ai-slim')}": ("on_pydantic_ai", {"peer": True}),
    }


def main():
    with server() as vendor, server() as receiver, ExitStack() as stack:
        started = {
            label: stack.enter_context(contestant(name, vendor, **settings))
            for label, (name, settings) in field(receiver).items()
        }
        times = {label: [] for label in started}
        for turn in range(TURNS):
            for label in reversed(started) if turn % 2 else started:
                times[label].append(started[label].measure(RUNS, CONCURRENCY)["cpu"] / RUNS * 1000)
        if not receiver.reset()["spans"]:
            raise RuntimeError("No span was exported, so the export was not measured.")

    def ratio(label, other):
        return median(a / b for a, b in zip(times[label], times[other], strict=True))

    def row(label):
        ms = times[label]
        ratios = (f"{ratio(label, other):.2f}" for other in (FLOOR, BY_HAND["openai"]))
        return label, f"{median(ms):.1f}", f"{min(ms):.1f} to {max(ms):.1f}", *ratios

    header = "Contestant", "CPU per run, ms", "Range", "To the floor", "To the default openai SDK"
    table(header, map(row, sorted(times, key=lambda label: median(times[label]))))
    at_most("CPU to the hand-written loop's, OpenAI", ratio(OURS["openai"], BY_HAND["openai"]), 0.7)
    at_most("CPU to the hand-written loop's, Anthropic", ratio(OURS["anthropic"], BY_HAND["anthropic"]), 0.7)
    at_most("CPU with export and the store to LangGraph's with SQLite", ratio(OURS_DURABLE, LANGGRAPH_DURABLE), 0.5)
