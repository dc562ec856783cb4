"""A draft and the conversation that led to it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from pyagent_patterns.runtime.cost import Cost
from pyagent_providers.messages import Message, ToolCall

Flaw = Literal["empty", "refused", "cut_off", "too_many_turns"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Draft:
    """One answer to a task. A draft with a `flaw` never passes."""

    id: str
    task: str
    output: str
    flaw: Flaw | None = None
    cost: Cost = field(default_factory=Cost)
    parent: Draft | None = field(default=None, repr=False, compare=False)
    """The draft whose conversation this one continues."""
    turns: tuple[Message, ...] = field(default=(), repr=False)
    """What this draft added to that conversation."""

    @property
    def conversation(self) -> tuple[Message, ...]:
        chain: list[Draft] = [self]
        while parent := chain[-1].parent:
            chain.append(parent)
        return tuple(turn for draft in reversed(chain) for turn in draft.turns)

    @property
    def cost_estimate(self) -> float:
        return self.cost.total


def message_to_dict(message: Message) -> dict[str, Any]:
    data: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_calls:
        data["tool_calls"] = [[call.id, call.name, call.arguments] for call in message.tool_calls]
    for name in ("tool_call_id", "is_error", "native"):
        if value := getattr(message, name):
            data[name] = value
    return data


def message_from_dict(data: dict[str, Any]) -> Message:
    values: dict[str, Any] = data | {"tool_calls": tuple(ToolCall(*call) for call in data.get("tool_calls", ()))}
    return Message(**values)
