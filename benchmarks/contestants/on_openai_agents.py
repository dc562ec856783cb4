"""openai-agents: two agents with text output, on chat completions."""

from contextlib import asynccontextmanager

from agents import Agent, OpenAIChatCompletionsModel, Runner, set_tracing_disabled
from openai import AsyncOpenAI

from benchmarks.workload import EDITOR, KEY, MODELS, WRITER, by_hand


@asynccontextmanager
async def contestant(url, folder):
    set_tracing_disabled(True)
    async with AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY) as client:
        model = OpenAIChatCompletionsModel(MODELS["openai"], client)
        prompts = {"writer": WRITER, "editor": EDITOR}
        agents = {system: Agent(name=name, instructions=system, model=model) for name, system in prompts.items()}

        async def ask(system, messages):
            return (await Runner.run(agents[system], messages)).final_output

        yield lambda task: by_hand(ask, task)
