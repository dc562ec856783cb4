import os

import pytest

from pyagent_providers import AnthropicLLM, LiteLLM, OpenAILLM

KEY = "secret-0123456789"
MAKERS = {
    "chat": lambda url, **settings: OpenAILLM("gpt-6-luna", base_url=f"{url}/v1", api="chat", **settings),
    "responses": lambda url, **settings: OpenAILLM("gpt-6-luna", base_url=f"{url}/v1", api="responses", **settings),
    "anthropic": lambda url, **settings: AnthropicLLM("claude-haiku-5-5", base_url=url, **settings),
    "litellm-openai": lambda url, **settings: LiteLLM("openai/gpt-4o", base_url=f"{url}/v1", **settings),
    "litellm-anthropic": lambda url, **settings: LiteLLM("anthropic/claude-haiku-5-5", base_url=url, **settings),
}


@pytest.fixture(autouse=True)
def no_vendor_settings(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("OPENAI_", "ANTHROPIC_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ANTHROPIC_CONFIG_DIR", str(tmp_path))


@pytest.fixture(params=MAKERS)
def hosted(request):
    """Makes each kind of hosted model, given a server's address."""
    return lambda url, **settings: MAKERS[request.param](url, **{"api_key": KEY} | settings)


@pytest.fixture(params=["anthropic", "litellm-anthropic"])
def claude(request):
    return lambda url, **settings: MAKERS[request.param](url, api_key=KEY, **settings)
