import pytest

from pyagent_providers import LLM, Price, RateLimited, Reply, ToolCall, Usage
from pyagent_providers.testing import FunctionLLM, ScriptedLLM
from tests.providers.calls import ask


async def test_a_script_is_played_in_order_and_its_end_is_loud():
    llm = ScriptedLLM(["Eight ch", RateLimited("slow"), Reply("", tool_calls=(ToolCall("1", "f", "{}"),))])
    first = await ask(llm, "Four")
    assert (first.text, first.usage, first.cost, first.estimated) == ("Eight ch", Usage(1, 2), 0, False)
    with pytest.raises(RateLimited):
        await ask(llm)
    assert (await ask(llm)).finish_reason == "tool_calls"
    with pytest.raises(AssertionError, match="call 4"):
        await ask(llm)
    assert llm.requests[0].messages[0].content == "Four"
    assert isinstance(llm, LLM)


async def test_a_function_may_be_sync_or_async():
    async def shout(request):
        return request.messages[-1].content.upper()

    assert (await ask(FunctionLLM(shout), "hi")).text == "HI"
    assert (await ask(FunctionLLM(lambda request: request.system), system="Be.")).text == "Be."


async def test_a_fake_obeys_the_token_limit_and_its_price():
    reply = await ask(ScriptedLLM(["✓" * 100], price=Price(input=0, output=1000)), max_tokens=5)
    assert (reply.text, reply.finish_reason, reply.cost) == ("✓" * 6, "length", 0.005)
