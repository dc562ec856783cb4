"""A user's function as a tool: its schema from its type hints, its arguments validated, each call a step."""

from __future__ import annotations

import inspect
import json
import re
import typing
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import partial
from types import SimpleNamespace
from typing import Any

from pyagent_patterns.runtime.journal import Json, Step
from pyagent_patterns.runtime.scope import Scope
from pyagent_patterns.runtime.threads import call_function
from pyagent_providers.errors import ConfigError
from pyagent_providers.messages import Message, ToolCall, ToolSpec

MAX_OUTPUT_CHARACTERS = 200_000

_step_key: ContextVar[str] = ContextVar("step_key")


def step_key() -> str:
    """Inside a tool: a key that stays the same if this call is made again after a crash. Use it for idempotency."""
    try:
        return _step_key.get()
    except LookupError:
        raise ConfigError("step_key() has a value only inside a tool that an agent is calling.") from None


class Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise ConfigError(f"tools must be functions, not {type(function).__name__}.")
        source = function.func if isinstance(function, partial) else function
        name = getattr(source, "__name__", type(source).__name__)
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
            raise ConfigError(f'tools: a model cannot call "{name}". Use a def with a name of up to 64 ASCII letters.')
        self.function = function
        self._parameters = _parameters(name, function)
        try:
            self._arguments = _arguments_model(name, source, self._parameters)
            schema = self._arguments.model_json_schema()
        except Exception as error:  # pydantic and typing raise many kinds for a hint that they cannot use
            raise ConfigError(f'tools: the type hints of "{name}" give no JSON schema: {error}') from error
        schema.pop("title", None)
        self.spec = ToolSpec(name, inspect.getdoc(source) or "", schema)

    async def call(self, arguments: str) -> str:
        checked = self._arguments.model_validate_json(arguments.strip() or "{}")
        values = {p.name: getattr(checked, f"p{index}") for index, p in enumerate(self._parameters)}
        by_position = [values.pop(p.name) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        return _as_text(await call_function(self.function, *by_position, **values))


async def use_tool(tools: Mapping[str, Tool], call: ToolCall, scope: Scope) -> Message:
    """The answer to a model's tool call. What goes wrong goes back to the model, which can try again."""
    step = Step(scope.key("tool"), "tool", lambda: [call.name, call.arguments])
    tool, tracing = tools.get(call.name), scope.run.tracing
    name = call.name if tool else "unknown"  # a name that the model made up is content

    async def action() -> Json:
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.type": "function",
        }
        with tracing.span(f"execute_tool {name}", attributes, parent=scope.span) as span:
            token = _step_key.set(f"{scope.run.id}/{step.key}")
            try:
                if tool is None:
                    raise LookupError(f'There is no tool "{call.name}". The tools are: {", ".join(tools)}.')
                text, failed = await tool.call(call.arguments), False
            except Exception as error:
                span.fail(error)
                text, failed = f"Error: {_explain(error)}", True
            finally:
                _step_key.reset(token)
            if len(text) > MAX_OUTPUT_CHARACTERS:
                text = f"{text[:MAX_OUTPUT_CHARACTERS]}\n[cut at {MAX_OUTPUT_CHARACTERS:,} characters]"
            if tracing.content_on_spans:
                span.set({"gen_ai.tool.call.arguments": call.arguments, "gen_ai.tool.call.result": text})
        return {"name": call.name, "text": text, "failed": failed}

    value, replayed = await scope.step(step, action)
    if replayed:
        tracing.replayed(f"execute_tool {name}", parent=scope.span)
    return Message("tool", value["text"], tool_call_id=call.id, is_error=value["failed"])


def _parameters(name: str, function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError as error:
        raise ConfigError(f'tools: "{name}" has no signature. Wrap it in a def with type hints.') from error
    if any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in parameters):
        raise ConfigError(f'tools: "{name}" takes *args or **kwargs. Name each parameter.')
    # What a partial has fixed, such as a client or a key, is not the model's to see or to change.
    fixed = function.keywords if isinstance(function, partial) else {}
    return [parameter for parameter in parameters if parameter.name not in fixed]


def _arguments_model(name: str, source: Any, parameters: list[inspect.Parameter]) -> Any:
    import pydantic

    # Only the hints that the model sees: others may name types that are imported for type checkers alone.
    routine = inspect.unwrap(source if inspect.isroutine(source) else type(source).__call__)
    written = SimpleNamespace(__annotations__={p.name: p.annotation for p in parameters if p.annotation is not p.empty})
    hints = typing.get_type_hints(written, getattr(routine, "__globals__", {}), include_extras=True)
    # Fields go by alias, since a parameter may be called `schema` or `_id`, which a model's field may not.
    fields: dict[str, Any] = {
        f"p{index}": (
            typing.Annotated[hints.get(p.name, Any), pydantic.Field(alias=p.name)],
            ... if p.default is p.empty else p.default,
        )
        for index, p in enumerate(parameters)
    }
    return pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    from pydantic_core import to_jsonable_python

    return json.dumps(to_jsonable_python(value, fallback=str), ensure_ascii=False)


def _explain(error: Exception) -> str:
    import pydantic

    if not isinstance(error, pydantic.ValidationError):
        return f"{type(error).__name__}: {error}"
    return "; ".join(f"{'.'.join(map(str, e['loc'])) or 'arguments'}: {e['msg']}" for e in error.errors())
