import json

import pytest

from pyagent_patterns.analysis import stats
from pyagent_patterns.base import Agent
from pyagent_patterns.judging import Criterion, checks
from pyagent_patterns.resolution import EvaluatorOptimizer
from pyagent_providers.errors import ConfigError, ProviderError
from tests.analysis.histories import History
from tests.support.loops import judge, scoring, writer


@pytest.fixture
def history(tmp_path):
    return History(tmp_path / "runs.db")


async def test_errors_are_in_the_cost_and_not_in_the_pass_rate_or_the_scores(history):
    loops = [scoring(4, 9), scoring(2, 3, max_rounds=2), scoring(1, ProviderError("down"))]
    results = [await history.run(loop) for loop in loops]
    total = stats(history.store).total
    assert (total.runs, total.finished, total.passed, total.errors) == (3, 2, 1, 1)
    assert (total.pass_rate.value, total.scores[0].mean, total.mean_rounds) == (0.5, 6, 2)
    spent = sum(result.cost_estimate for result in results)
    assert (total.cost, total.cost_per_passed, total.cost_per_run) == pytest.approx((spent, spent, spent / 3))


async def test_runs_that_wait_or_ran_out_of_money_are_apart(history):
    await history.run(scoring(9, review="always"))
    await history.run(scoring(9), max_cost=0)
    total = stats(history.store).total
    assert (total.awaiting_review, total.stopped, total.finished) == (1, 1, 0)
    assert (total.pass_rate, total.cost_per_passed, total.scores) == (None, None, ())


async def test_a_verdict_without_a_score_is_not_a_zero(history):
    await history.run(scoring("PASS"))
    await history.run(scoring(9))
    total = stats(history.store).total
    assert (total.passed, total.unscored, total.scores[0].runs, total.scores[0].mean) == (2, 1, 1, 9)


async def test_scores_on_different_scales_are_never_averaged(history):
    await history.add(2, 0)
    await history.add(1, 0, scale=(0, 1), scores=(0.9, 0.1))
    scores = stats(history.store).groups["ads"].scores
    assert [(each.scale, each.mean) for each in scores] == [((0, 10), 9), ((0, 1), 0.9)]


async def test_single_steps_experiments_and_unjudged_agents_stay_out_but_their_cost_is_told(history):
    await history.run(scoring(4, max_rounds=1))
    others = [
        await history.run(scoring(9), purpose="lift"),
        await history.run(Agent("plain", writer())),
        await scoring(9).evaluate("text", task="task", store=history.store),
        await scoring().generate("task", store=history.store),
    ]
    found = stats(history.store)
    assert (found.total.runs, found.total.passed, found.uncounted.runs) == (1, 0, 4)
    assert found.uncounted.cost == pytest.approx(sum(each.cost_estimate for each in others))


@pytest.mark.filterwarnings("ignore")
async def test_a_call_with_no_price_is_counted_as_such(history):
    await history.run(EvaluatorOptimizer(writer(price=None, model="unheard-of"), judge(9)))
    assert stats(history.store).total.unpriced == 1


async def test_criteria_and_checks_say_what_held_the_returned_drafts_back(history):
    criteria = [Criterion("clear", "Clear."), Criterion("true", "True.", threshold=6)]
    for clear, true in [(7, 10), (3, 9), (10, 5)]:
        marks = {"clear": {"score": clear, "feedback": ""}, "true": {"score": true, "feedback": ""}}
        await history.run(scoring(json.dumps(marks), criteria=criteria, max_rounds=1))
    await history.run(scoring(checks=[checks.max_words(1)], criteria=criteria, max_rounds=1))
    total = stats(history.store).total
    assert [(c.name, c.runs, c.failed) for c in total.criteria] == [("clear", 3, 1), ("true", 3, 1)]
    assert [c.mean for c in total.criteria] == pytest.approx([20 / 3, 8])
    assert [(c.name, c.runs, c.failed) for c in total.checks] == [("max_words", 4, 1)]


async def test_runs_are_chosen_by_time_and_loop_and_grouped(history):
    await history.add(3, 1, days_ago=10)
    await history.add(1, 1, days_ago=1)
    await history.add(0, 5, days_ago=2, name="mail")

    def runs(**options):
        return {name: each.runs for name, each in stats(history.store, **options).groups.items()}

    assert runs() == {"ads": 6, "mail": 5}
    assert runs(since="7d") == {"ads": 2, "mail": 5}
    assert runs(until="7d") == {"ads": 4}
    assert runs(by="day", loop="ads") == {"2026-03-10": 4, "2026-03-19": 2}
    assert runs(by="model") == {"writer": 11}


def test_an_empty_store_has_no_rate(history):
    found = json.loads(json.dumps(stats(history.store).to_dict()))
    assert (found["total"]["runs"], found["total"]["pass_rate"], found["groups"]) == (0, None, {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loop": "adds"}, "no loop named 'adds'. It has 'ads'"),
        ({"by": "name; DROP TABLE runs"}, "by must be one of"),
        ({"since": "soon"}, "since must be an age"),
        ({"since": "1d", "until": "2d"}, "since must be earlier"),
        ({"batch": "b"}, "no batch 'b'"),
    ],
)
async def test_a_bad_question_is_refused_with_the_cause(history, options, message):
    await history.add(1, 0)
    with pytest.raises(ConfigError, match=message):
        stats(history.store, **options)
