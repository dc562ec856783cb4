"""pyagent-loop, given all the tasks as one batch."""

from contextlib import asynccontextmanager

from benchmarks.contestants.ours import loop_on, model
from benchmarks.workload import task
from pyagent_patterns.batch import run_batch
from pyagent_patterns.store import Store

TAKES_ALL_ROWS = True


@asynccontextmanager
async def contestant(url, folder, stored, **settings):
    loop = loop_on(model(url, "openai"), **settings)
    with Store(folder / "runs.db") as store:

        async def run(tickets, concurrency, check):
            rows = [{"id": ticket, "task": task(ticket)} for ticket in tickets]

            def out(line):
                check(int(line["id"]), line["output"])

            await run_batch(loop, rows, store=store, concurrency=concurrency, out=out)

        yield run
