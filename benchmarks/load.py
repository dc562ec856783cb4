"""2,000 runs, 500 at a time, against a model that takes 200 ms: wall time, memory and spans."""

from benchmarks import workload
from benchmarks.printing import at_most, table, target
from benchmarks.processes import contestant, server

RUNS = 2000
RUNS_PAST_THE_QUEUE = 6000  # the exporter's queue could hold every span of 2,000
CONCURRENCY = 500
CALL_SECONDS = 0.2
RECEIVER_SECONDS = 0.1
MOST_MB = 130
SPANS_PER_RUN = 1 + 5 * workload.ROUNDS  # the pattern; and in each round, itself, two agents and two calls


def main():
    with server() as vendor, server() as receiver:

        def measure(name, runs=RUNS, **settings):
            with contestant(name, vendor, **settings) as started:
                receiver.reset(delay=RECEIVER_SECONDS)
                return started.measure(runs, CONCURRENCY, delay=CALL_SECONDS)

        floor = measure("floor")
        ours = {"OpenAI": measure("ours"), "Anthropic": measure("ours", protocol="anthropic")}
        ours["OpenAI, with OTLP export"] = measure("ours", export_to=receiver)
        by_hand = measure("by_hand")
        measure("ours", RUNS_PAST_THE_QUEUE, export_to=receiver)
        spans = receiver.reset()["spans"]

    named = {f"pyagent-loop, {label}": each for label, each in ours.items()}
    rows = [
        (label, f"{each['wall']:.1f}", f"{each['wall'] / floor['wall']:.2f}", f"{each['peak_mb']:.0f}")
        for label, each in {"Raw aiohttp (the floor)": floor, **named, "By hand, default openai SDK": by_hand}.items()
    ]
    table(("Contestant", "Wall time, s", "To the floor", "Peak memory, MB"), rows)
    for label, each in ours.items():
        at_most(f"Wall time to the floor's, {label}", each["wall"] / floor["wall"], 3)
        target(f"Memory, {label} (under {MOST_MB} MB)", f"{each['peak_mb']:.0f} MB", each["peak_mb"] < MOST_MB)
    made = RUNS_PAST_THE_QUEUE * SPANS_PER_RUN
    target(
        f"Spans of {RUNS_PAST_THE_QUEUE:,} runs that reached a receiver that takes 100 ms (all)",
        f"{spans:,} of {made:,}",
        spans == made,
    )
