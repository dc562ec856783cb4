"""The hand-written loop on the transport that pyagent-loop uses: the SDK's aiohttp client, and raw responses."""

import json
from contextlib import asynccontextmanager
from functools import partial

from openai import AsyncOpenAI, DefaultAioHttpClient

from benchmarks.workload import KEY, MODELS, by_hand


@asynccontextmanager
async def contestant(url, folder):
    async with AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY, http_client=DefaultAioHttpClient()) as client:

        async def ask(system, messages):
            messages = [{"role": "system", "content": system}, *messages]
            raw = await client.chat.completions.with_raw_response.create(model=MODELS["openai"], messages=messages)
            return json.loads(raw.http_response.content)["choices"][0]["message"]["content"]

        yield partial(by_hand, ask)
