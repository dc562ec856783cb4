"""Models, tools and settings that misbehave."""

import functools
import sys

import pytest

from pyagent_patterns import ConfigError
from pyagent_patterns.base import Agent
from pyagent_patterns.judging import UnreadableVerdict, checks
from pyagent_patterns.resolution import EvaluatorOptimizer, SelfReflection
from pyagent_providers import Reply, ToolCall
from pyagent_providers.testing import FunctionLLM, ScriptedLLM
from tests.support.loops import judge, said, writer


class Own:
    model = "own"

    def __init__(self, reply):
        self.reply = reply

    async def complete(self, request):
        return self.reply


@pytest.mark.parametrize(
    "reply", [Reply("half a", finish_reason="MAX_TOKENS"), Reply("No.", finish_reason="content_filter"), Reply(None)]
)
async def test_a_vendors_own_word_for_cut_off_or_refused_never_passes(reply):
    result = await EvaluatorOptimizer(Own(reply), judge(9), max_rounds=1).run("task")
    assert (result.passed, result.rounds[0].scorecard.whole) == (False, False)


async def test_every_candidate_that_could_not_be_judged_is_kept():
    loop = EvaluatorOptimizer(ScriptedLLM(["A", "B", "C"]), FunctionLLM(lambda request: "??"), candidates=3)
    with pytest.raises(UnreadableVerdict) as raised:
        await loop.run("task")
    assert sorted(raised.value.result.unjudged) == ["A", "B", "C"]


async def test_a_reflections_copy_is_still_a_reflection():
    second = ScriptedLLM(["draft", "APPROVED"])
    assert (await SelfReflection(ScriptedLLM([])).replace(generator=second).run("task")).passed
    with pytest.raises(ConfigError, match="no criteria"):
        SelfReflection(second).replace(criteria=["Short."])


def test_a_threshold_that_no_judge_could_meet_gets_a_warning(caplog):
    EvaluatorOptimizer(writer(), checks=[checks.max_words(5)], pass_threshold=9, name="unjudged")
    assert "unjudged has a pass_threshold but no judge" in caplog.text


async def test_an_async_tool_that_exits_is_an_error_for_the_model_and_hidden_hints_need_not_resolve():
    async def leave(reason: str, db: "Connection") -> "Frame":  # noqa: F821
        sys.exit(reason)

    llm = ScriptedLLM([Reply("", tool_calls=(ToolCall("1", "leave", '{"reason": "bye"}'),)), "Done."])
    assert (await Agent("a", llm, tools=[functools.partial(leave, db=None)]).run("task")).output == "Done."
    assert "SystemExit('bye')" in said(llm.requests[1])[-1]
