"""A hand-written loop on a vendor's SDK, with one shared client and its default settings."""

from contextlib import asynccontextmanager
from functools import partial

from benchmarks.workload import KEY, MODELS, by_hand


@asynccontextmanager
async def openai_asker(url, model):
    from openai import AsyncOpenAI

    async with AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY) as client:

        async def ask(system, messages):
            messages = [{"role": "system", "content": system}, *messages]
            return (await client.chat.completions.create(model=model, messages=messages)).choices[0].message.content

        yield ask


@asynccontextmanager
async def anthropic_asker(url, model, **params):
    from anthropic import AsyncAnthropic

    async with AsyncAnthropic(base_url=url, api_key=KEY) as client:

        async def ask(system, messages):
            reply = await client.messages.create(
                model=model, max_tokens=8192, system=system, messages=messages, **params
            )
            return reply.content[0].text

        yield ask


ASKERS = {"openai": openai_asker, "anthropic": anthropic_asker}


@asynccontextmanager
async def contestant(url, folder, protocol="openai"):
    async with ASKERS[protocol](url, MODELS[protocol]) as ask:
        yield partial(by_hand, ask)
