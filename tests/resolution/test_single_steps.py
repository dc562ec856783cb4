import pytest

from pyagent_patterns import BudgetExceeded, ConfigError
from pyagent_patterns.base import Agent
from pyagent_patterns.resolution import EvaluatorOptimizer
from pyagent_providers import Reply, ToolCall
from pyagent_providers.testing import ScriptedLLM
from tests.support.loops import judge, said, scoring, writer


async def test_the_steps_send_what_the_loop_sends():
    by_hand, by_loop = (writer(), judge(4, 9)), (writer(), judge(4, 9))
    loop = EvaluatorOptimizer(*by_hand)
    draft = await loop.generate("task")
    card = await loop.evaluate(draft)
    revised = await loop.refine(draft, card)
    final = await loop.evaluate(revised)
    result = await EvaluatorOptimizer(*by_loop).run("task")
    assert [llm.requests for llm in by_hand] == [llm.requests for llm in by_loop]
    assert (card.overall_score, card.passed, final.passed, final.draft_id) == (4, False, True, revised.id)
    assert sum(step.cost_estimate for step in (draft, card, revised, final)) == pytest.approx(result.cost_estimate)
    assert len({draft.id, card.id, revised.id, final.id}) == 4


async def test_refine_continues_the_conversation_with_its_tool_calls():
    def price() -> int:
        return 42

    llm = ScriptedLLM([Reply("", tool_calls=(ToolCall("1", "price", "{}"),)), "It is 42.", "Only 42!"])
    loop = EvaluatorOptimizer(Agent("w", llm, tools=[price]))
    assert (await loop.refine(await loop.generate("task"), "Livelier.")).output == "Only 42!"
    assert said(llm.requests[-1])[:4] == ["task", "", "42", "It is 42."]


async def test_a_text_is_judged_only_with_its_task():
    assert (await scoring(9).evaluate("text", task="task")).passed
    with pytest.raises(ConfigError, match="task="):
        await scoring(9).evaluate("text")


async def test_refine_refuses_another_drafts_scorecard():
    loop = scoring(3)
    card = await loop.evaluate(await loop.generate("task"))
    with pytest.raises(ConfigError, match=card.id):
        await loop.refine(await loop.generate("task"), card)


async def test_a_step_obeys_its_cap():
    with pytest.raises(BudgetExceeded):
        await scoring().generate("task", max_cost=0.0001)
