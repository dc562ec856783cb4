"""DSPy: three predictors, with its response cache and call history off. It sends only the latest draft."""

from contextlib import asynccontextmanager

import dspy

from benchmarks.workload import EDITOR, KEY, MODELS, ROUNDS, THRESHOLD, WRITER


@asynccontextmanager
async def contestant(url, folder):
    lm = dspy.LM(f"openai/{MODELS['openai']}", model_type="chat", api_base=f"{url}/v1", api_key=KEY, cache=False)
    dspy.configure(lm=lm, disable_history=True, max_trace_size=0)
    write = dspy.Predict(dspy.Signature("task -> notes", WRITER))
    revise = dspy.Predict(dspy.Signature("task, draft, feedback -> notes", WRITER))
    judge = dspy.Predict(dspy.Signature("task, draft -> score: int, feedback", EDITOR.partition(" Answer")[0]))

    async def run(task):
        draft = (await write.acall(task=task)).notes
        for number in range(1, ROUNDS + 1):
            verdict = await judge.acall(task=task, draft=draft)
            if verdict.score >= THRESHOLD or number == ROUNDS:
                break
            draft = (await revise.acall(task=task, draft=draft, feedback=verdict.feedback)).notes
        return draft

    yield run
