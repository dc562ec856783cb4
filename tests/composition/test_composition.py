import json

import pytest

from pyagent_patterns import ConfigError
from pyagent_patterns.base import Agent, Pattern, Result
from pyagent_patterns.composition import InvalidPlan, OrchestratorWorkers, Pipeline
from pyagent_patterns.resolution import EvaluatorOptimizer
from pyagent_providers import ProviderError, UnknownPrice
from pyagent_providers.testing import FunctionLLM, ScriptedLLM
from tests.support.loops import PRICE, judge, said, scoring, writer


def wrapping(name):
    return Agent(name, FunctionLLM(lambda request: f"{name}({said(request)[-1].splitlines()[-1]})", price=PRICE))


def planning(*plans):
    return ScriptedLLM(json.dumps({"subtasks": [{"worker": w, "task": t} for w, t in plan]}) for plan in plans)


async def test_each_stage_gets_the_output_before_it_and_the_cost_is_one():
    result = await Pipeline([wrapping("a"), Pipeline([wrapping("b"), wrapping("c")])]).run("x")
    assert (result.output, result.passed, result.failed_stage) == ("c(b(a(x)))", True, None)
    assert result.cost_estimate == pytest.approx(sum(stage.cost_estimate for stage in result.stages))
    assert len({call.path for call in result.cost.calls}) == 3


@pytest.mark.parametrize(("stop", "output"), [(True, "draft 1"), (False, "last(draft 1)")])
async def test_a_failed_gate_stops_the_chain_unless_told_otherwise(stop, output):
    gate = scoring(3, max_rounds=1, name="gate")
    result = await Pipeline([wrapping("first"), gate, wrapping("last")], stop_on_failure=stop).run("x")
    assert (result.output, result.passed, result.failed_stage) == (output, False, "gate")
    assert result.stop_reason == "max_rounds"


async def test_a_stage_that_breaks_keeps_the_stages_before_it():
    broken = Agent("broken", ScriptedLLM([ProviderError("down")]))
    result = await Pipeline([scoring(9), broken, wrapping("never")], stop_on_failure=False).run("x")
    assert (result.output, result.passed, result.stop_reason, result.failed_stage) == (
        "draft 1",
        False,
        "error",
        "broken",
    )


async def test_with_nothing_judged_the_error_carries_the_last_output():
    with pytest.raises(ProviderError) as caught:
        await Pipeline([wrapping("a"), Agent("b", ScriptedLLM([ProviderError("down")]))]).run("x")
    assert caught.value.draft == "a(x)"
    assert caught.value.cost_estimate > 0


async def test_workers_do_the_plan_and_a_loop_gates_the_merge():
    merging = writer()
    team = OrchestratorWorkers(
        planning([("a", "one"), ("b", "two"), ("a", "three")]),
        [wrapping("a"), wrapping("b")],
        merger=EvaluatorOptimizer(merging, judge(4, 9)),
    )
    result = await team.run("x", max_cost=1)
    assert (result.output, result.passed, result.score) == ("draft 2", True, 9)
    assert [stage.output for stage in result.stages] == ["a(one)", "b(two)", "a(three)", "draft 2"]
    assert "b(two)" in said(merging.requests[0])[0]


async def test_a_worker_that_fails_its_gate_stops_the_merge():
    team = OrchestratorWorkers(planning([("gated", "one")]), [scoring(2, max_rounds=1, name="gated")])
    result = await team.run("x")
    assert (result.passed, result.failed_stage, result.output) == (False, "gated", "draft 1")


async def test_a_worker_that_breaks_lets_the_others_land():
    workers = [Agent("a", ScriptedLLM([ProviderError("down")])), wrapping("b")]
    with pytest.raises(ProviderError) as caught:
        await OrchestratorWorkers(planning([("a", "one"), ("b", "two")]), workers).run("x")
    assert caught.value.draft == "b(two)"


@pytest.mark.parametrize(
    ("plan", "why"),
    [
        ([], "0 subtasks"),
        ([("a", "x")] * 3, "3 subtasks"),
        ([("z", "x")], "none of the workers"),
        ([("a", " ")], "task"),
    ],
)
async def test_a_plan_that_cannot_be_carried_out_is_asked_for_again_and_then_refused(plan, why):
    worker = wrapping("a")
    with pytest.raises(InvalidPlan, match=why):
        await OrchestratorWorkers(planning(plan, plan, plan), [worker], max_subtasks=2).run("x")
    assert worker.llm.requests == []


class Longest(Pattern):
    def __init__(self, *writers):
        self.writers = writers

    async def execute(self, task, scope):
        results = await scope.gather([lambda here, each=each: each.invoke(task, here) for each in self.writers])
        return Result(output=max((result.output for result in results), key=len), passed=True)


async def test_a_new_pattern_is_one_method():
    result = await Longest(wrapping("a"), wrapping("long")).run("x")
    assert (result.output, result.stop_reason, result.name, len(result.cost.calls)) == (
        "long(x)",
        "passed",
        "longest",
        2,
    )


async def test_the_models_inside_a_new_pattern_are_checked_before_any_call():
    first = wrapping("a")
    with pytest.raises(UnknownPrice):
        await Longest(first, Agent("b", writer(model="unheard-of", price=None))).run("x", max_cost=1)
    assert first.llm.requests == []


@pytest.mark.parametrize(
    ("build", "named"),
    [
        (lambda: Pipeline([]), "stages"),
        (lambda: Pipeline(["a prompt"]), "Entry 1 of stages"),
        (lambda: OrchestratorWorkers(writer(), [wrapping("a"), wrapping("a")]), "one name twice"),
        (lambda: OrchestratorWorkers(writer(), [wrapping("a")], max_subtasks=0), "max_subtasks"),
    ],
)
def test_a_bad_setting_is_refused_by_name(build, named):
    with pytest.raises(ConfigError, match=named):
        build()


class Own(Pattern):
    def __init__(self, work, *parts):
        self.work, self.parts = work, parts

    async def execute(self, task, scope):
        return await self.work(task, scope, *self.parts)


async def test_a_pattern_that_runs_another_outside_its_cap_is_refused_before_any_call():
    loop = scoring(9)
    with pytest.raises(ConfigError, match="invoke"):
        await Own(lambda task, scope, loop: loop.run(task), loop).run("x", max_cost=1)
    assert loop.generator.llm.requests == []
    assert (await loop.run("x")).passed


async def test_a_check_that_runs_an_agent_is_warned_that_its_cost_is_left_out(caplog):
    async def asks(draft):
        return (await wrapping("helper").run(draft)).passed

    assert (await scoring(9, checks=[asks], name="outer").run("x")).passed
    assert "helper is run from inside outer" in caplog.text


async def test_a_judged_draft_comes_back_rather_than_a_later_one_whose_judge_failed():
    async def escalate(task, scope, cheap, strong):
        await cheap.invoke(task, scope)
        return await strong.invoke(task, scope)

    strong = EvaluatorOptimizer(ScriptedLLM(["unjudged"]), judge(ProviderError("down")))
    result = await Own(escalate, scoring(7, max_rounds=1), strong).run("x")
    assert (result.output, result.score, result.unjudged, result.stop_reason) == ("draft 1", 7, ("unjudged",), "error")


async def test_when_the_merger_fails_all_parts_come_back_and_no_score():
    workers = [EvaluatorOptimizer(ScriptedLLM([f"part {name}"]), judge(9), name=name) for name in "ab"]
    team = OrchestratorWorkers(planning([("a", "1"), ("b", "2")]), workers, merger=ScriptedLLM([ProviderError("down")]))
    result = await team.run("x")
    assert (result.output, result.score, result.stop_reason) == ("part a\n\npart b", None, "error")


async def test_a_bare_model_stands_for_an_agent_and_invoke_checks_its_task():
    assert [stage.name for stage in (await Pipeline([writer(), writer()]).run("x")).stages] == ["stage_1", "stage_2"]
    with pytest.raises(ConfigError, match="task is empty"):
        await Own(lambda task, scope, agent: agent.invoke("", scope), wrapping("a")).run("x")
