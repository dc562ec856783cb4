"""pydantic-ai: two agents with text output."""

from contextlib import asynccontextmanager

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.workload import EDITOR, KEY, MODELS, ROUNDS, THRESHOLD, WRITER, judging, read, revising


@asynccontextmanager
async def contestant(url, folder):
    model = OpenAIChatModel(MODELS["openai"], provider=OpenAIProvider(base_url=f"{url}/v1", api_key=KEY))
    writer, editor = Agent(model, name="writer", instructions=WRITER), Agent(model, name="editor", instructions=EDITOR)

    async def run(task):
        prompt, history = task, None
        for _ in range(ROUNDS):
            written = await writer.run(prompt, message_history=history)
            score, feedback = read((await editor.run(judging(task, written.output))).output)
            if score >= THRESHOLD:
                break
            prompt, history = revising(feedback), written.all_messages()
        return written.output

    async with writer, editor:
        yield run
