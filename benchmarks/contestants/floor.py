"""Raw aiohttp, with no retries, checks or prices: the least that the calls can cost."""

from contextlib import asynccontextmanager
from functools import partial

import aiohttp

from benchmarks.workload import KEY, MODELS, by_hand


@asynccontextmanager
async def contestant(url, folder):
    headers = {"authorization": f"Bearer {KEY}"}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), headers=headers) as session:

        async def ask(system, messages):
            body = {"model": MODELS["openai"], "messages": [{"role": "system", "content": system}, *messages]}
            async with session.post(f"{url}/v1/chat/completions", json=body) as response:
                return (await response.json())["choices"][0]["message"]["content"]

        yield partial(by_hand, ask)
