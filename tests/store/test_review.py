"""Review by a person."""

import pytest

from pyagent_patterns import ConfigError
from pyagent_patterns.composition import OrchestratorWorkers
from pyagent_patterns.judging import checks
from pyagent_patterns.resolution import EvaluatorOptimizer
from pyagent_patterns.store import NotStored
from pyagent_providers.testing import ScriptedLLM
from tests.support.loops import judge, said, scoring


async def go(pattern, store):
    return await pattern.run("task", store=store, run_id="run")


async def test_a_run_waits_for_nothing_until_its_draft_is_approved(store):
    loop = scoring(5, review="on_failure", max_rounds=1)
    for _ in range(2):
        waiting = await go(loop, store)
        assert (waiting.stop_reason, waiting.passed) == ("awaiting_review", False)
    [question] = store.waiting()
    assert (question.run_id, question.draft.output, question.scorecard.overall_score) == ("run", "draft 1", 5)
    label = store.decide("run", "approve")
    assert (label.task, label.output, label.passed, label.score) == ("task", "draft 1", True, 5)
    assert (store.waiting(), store.labels(), store.labels("another loop")) == ([], [label], [])
    done = await go(loop, store)
    assert (done.passed, done.output, done.cost) == (True, "draft 1", waiting.cost)


async def test_a_rejection_starts_a_round_from_its_feedback(store):
    loop = scoring(9, 9, review="always")
    await go(loop, store)
    assert not store.decide("run", "reject", "Name the price.").passed
    assert (await go(loop, store)).stop_reason == "awaiting_review"
    assert "Name the price." in said(loop.generator.llm.requests[1])[-1]
    assert [question.draft.output for question in store.waiting()] == ["draft 2"]


async def test_an_edit_fails_the_original_and_must_pass_the_checks(store):
    loop = scoring(9, review="always", checks=[checks.max_words(2)])
    await go(loop, store)
    store.decide("run", "edit", "far too many words")
    assert not (await go(loop, store)).passed
    store.decide("run", "edit", "Two words")
    result = await go(loop, store)
    assert (result.passed, result.output) == (True, "Two words")
    assert [(label.output, label.passed) for label in store.labels()] == [
        ("draft 1", False),
        ("far too many words", False),
    ]


@pytest.mark.parametrize(
    ("decision", "why"),
    [
        (("reject", " "), "needs feedback"),
        (("edit", ""), "empty"),
        (("approve",), "cannot pass"),
        (("accept",), "not 'accept'"),
    ],
)
async def test_a_decision_that_the_loop_could_not_use_is_refused(decision, why, store):
    await go(EvaluatorOptimizer(ScriptedLLM([""]), judge(), review="always", max_rounds=1), store)
    with pytest.raises(ConfigError, match=why):
        store.decide("run", *decision)
    assert (len(store.waiting()), store.labels()) == (1, [])


async def test_a_draft_is_decided_once_and_never_in_place_of_another(store):
    loop = scoring(9, 9, review="always")
    first = await go(loop, store)
    store.decide("run", "reject", "No.")
    with pytest.raises(ConfigError, match="already been decided"):
        store.decide("run", "approve")
    await go(loop, store)
    with pytest.raises(ConfigError, match="does not wait on"):
        store.decide("run", "approve", draft_id=first.draft_id)
    with pytest.raises(NotStored):
        store.decide("another", "approve")


async def test_workers_that_wait_at_once_are_decided_by_draft(store):
    plan = '{"subtasks": [{"worker": "w", "task": "One."}, {"worker": "w", "task": "Two."}]}'
    team = OrchestratorWorkers(ScriptedLLM([plan, "merged"]), [scoring(9, 9, review="always", name="w")])
    assert (await go(team, store)).stop_reason == "awaiting_review"
    with pytest.raises(ConfigError, match="several drafts"):
        store.decide("run", "approve")
    for question in store.waiting():
        store.decide("run", "approve", draft_id=question.draft.id)
    assert (await go(team, store)).output == "merged"
    assert sorted(label.task[-4:] for label in store.labels()) == ["One.", "Two."]


async def test_pruning_spares_a_waiting_run_and_every_label(store):
    loop = scoring(9, review="always")
    await go(loop, store)
    assert store.prune("0s").removed == 0
    label = store.decide("run", "approve")
    await go(loop, store)
    assert (store.prune("0s").removed, store.labels()) == (1, [label])
