"""LangGraph: a graph of two nodes on langchain-openai, with or without the SQLite checkpointer."""

import operator
import uuid
from contextlib import asynccontextmanager, nullcontext
from typing import Annotated, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, StateGraph

from benchmarks.workload import EDITOR, KEY, MODELS, ROUNDS, THRESHOLD, WRITER, judging, read, revising


class State(TypedDict):
    task: str
    turns: Annotated[list, operator.add]
    draft: str
    score: int
    rounds: int


@asynccontextmanager
async def contestant(url, folder, stored=False):
    llm = ChatOpenAI(model=MODELS["openai"], base_url=f"{url}/v1", api_key=KEY, use_responses_api=False)

    async def write(state):
        draft = (await llm.ainvoke([("system", WRITER), ("user", state["task"]), *state["turns"]])).content
        return {"draft": draft, "turns": [("assistant", draft)], "rounds": state["rounds"] + 1}

    async def judge(state):
        reply = await llm.ainvoke([("system", EDITOR), ("user", judging(state["task"], state["draft"]))])
        score, feedback = read(reply.content)
        return {"score": score, "turns": [("user", revising(feedback))]}

    async def route(state):
        return END if state["score"] >= THRESHOLD or state["rounds"] >= ROUNDS else "write"

    graph = StateGraph(State).add_node(write).add_node(judge)
    graph.add_edge(START, "write").add_edge("write", "judge").add_conditional_edges("judge", route, ["write", END])
    async with AsyncSqliteSaver.from_conn_string(str(folder / "runs.db")) if stored else nullcontext() as saver:
        compiled = graph.compile(checkpointer=saver)

        async def run(task):
            config = {"configurable": {"thread_id": uuid.uuid4().hex}} if stored else None
            return (await compiled.ainvoke({"task": task, "turns": [], "rounds": 0}, config))["draft"]

        yield run
