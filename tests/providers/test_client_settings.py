import pytest

from pyagent_providers import AnthropicLLM, ConfigError, LiteLLM, OpenAILLM
from tests.providers.calls import ask
from tests.support.vendor import Vendor


@pytest.mark.parametrize(("adapter", "name"), [(OpenAILLM, "organization"), (AnthropicLLM, "auth_token")])
def test_a_setting_of_the_sdks_client_is_not_sent_in_the_body(adapter, name):
    with pytest.raises(ConfigError, match=name):
        adapter("a-model", **{name: "secret"})


async def test_the_thinking_budget_that_litellm_makes_of_an_effort_shrinks_with_a_lowered_limit():
    with Vendor(["Yes."] * 2) as vendor:
        llm = LiteLLM("anthropic/claude-haiku-4-5", base_url=vendor.url, api_key="k", reasoning_effort="high")
        for limit in (None, 3000):
            await ask(llm, max_tokens=limit)
    assert [sent.body["thinking"]["budget_tokens"] for sent in vendor.requests] == [4096, 1500]
