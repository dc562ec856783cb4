"""Three Restate nodes and two service processes, of which one each is killed."""

from collections import Counter
from contextlib import ExitStack

import pytest

from tests.support import restate_loops as loops
from tests.support.restate import Service, balancer, cluster
from tests.support.restate_loops import CALL, Meter
from tests.support.servers import wait_for

pytestmark = [pytest.mark.soak, pytest.mark.restate]
RUNS = 200
CALLS = 6


def test_200_runs_outlive_a_node_and_a_service_process(tmp_path, capsys):
    jobs = [f"job-{number}x" for number in range(RUNS)]
    with ExitStack() as stack:
        meter = stack.enter_context(Meter(delay=0.5))
        nodes = stack.enter_context(cluster(tmp_path))
        services = [stack.enter_context(Service(tmp_path / name, loops.ALL[0], env=meter.env)) for name in "ab"]
        front = stack.enter_context(balancer([service.port for service in services]))
        nodes[0].register(front.url)
        # Each run stops in one of its six calls, so that all are in mid-run at the kill and we know where.
        places = {job: 1 + number % CALLS for number, job in enumerate(jobs)}
        holds = [meter.hold(job, place) for job, place in places.items()]
        for number, job in enumerate(jobs):
            nodes[number % 3].send("plain", job, {"task": f"{job} 4 6 9"})
        wait_for(lambda: len(meter.calls) >= sum(places.values()), "every run to be in a call", seconds=300)
        assert len(meter.calls) == sum(places.values())
        assert all(front.sent[service.port] for service in services)
        nodes[2].kill()
        services[0].kill()
        for hold in holds:
            hold.set()
        results = {job: wait_for(lambda job=job: finished(nodes[0], job), job, seconds=300) for job in jobs}

    repeated = 0
    for job, result in results.items():
        assert (result["output"], result["passed"]) == (f"{job} draft 3", True)
        assert [each["score"] for each in result["rounds"]] == [4, 6, 9]
        assert result["cost_estimate"] == pytest.approx(CALLS * CALL)
        calls = meter.of(job)
        order = list(dict.fromkeys(calls))
        assert calls == sorted(calls, key=order.index)  # a call is never made again once the next has begun
        assert len(order) == CALLS
        assert all(Counter(calls)[call] == 1 for call in order[: places[job] - 1])
        assert result["cost"]["unconfirmed"] >= (len(calls) - CALLS) * CALL
        repeated += len(calls) - CALLS
    assert repeated
    with capsys.disabled():
        print(f"\n{RUNS} calls were in flight at the kill. Of {RUNS * CALLS} calls, {repeated} were made again.")


def finished(node, job):
    status, result = node.attach("plain", job)
    return result if status == 200 else None
