"""What can be told from a user's check function without running it."""

import ast
import dis
import functools
import inspect
import itertools
import re
import textwrap
from types import CodeType
from typing import Any

from pyagent_patterns.runtime.journal import digest_of

_LEAVING = ("RETURN_VALUE", "JUMP_FORWARD")
_MAKES_TEXT = ("BUILD_STRING", "FORMAT_VALUE", "FORMAT_SIMPLE", "FORMAT_WITH_SPEC", "BINARY_OP")
_MAKES_A_BOOL = ("COMPARE_OP", "CONTAINS_OP", "IS_OP", "UNARY_NOT")
_FINDS_A_MATCH = {"search", "match", "fullmatch"}


def innermost(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.unwrap(function)


def passes_with_none(function: Any) -> bool:
    """Whether None is plainly this function's way to say "no complaint".

    It is in `if too_long: return "Shorten it."`. But None means failure in `return re.search(...)` and in
    `if fine: return True`, and only the function's annotation or its code can tell these apart.
    """
    routine = _routine(function)
    declared = str(getattr(routine, "__annotations__", {}).get("return", ""))
    if "bool" in declared or "Match" in declared:
        return False
    if "str" in declared and ("None" in declared or "Optional" in declared):
        return True
    if not hasattr(routine, "__code__"):
        return False
    returned = [
        step
        for step, following in itertools.pairwise([*dis.get_instructions(routine), None])
        if step and (step.opname == "RETURN_CONST" or (following and following.opname in _LEAVING))
    ]
    kinds = {_kind_of(step) for step in returned}
    may_return_a_match = "unknown" in kinds and not _FINDS_A_MATCH.isdisjoint(routine.__code__.co_names)
    return {"none", "complaint"} <= kinds and "bool" not in kinds and not may_return_a_match


def fingerprint(function: Any) -> str:
    """Changes with the function's own code and the plain values that it uses, but not with comments or layout.

    A stored run is told from an edited check by this. What the function calls in turn is not followed.
    """
    routine = _routine(function)
    given = [function.args, function.keywords] if isinstance(function, functools.partial) else []
    if not inspect.isfunction(routine := getattr(routine, "__func__", routine)):
        return digest_of(_stable(given))
    code = routine.__code__
    closed_over = inspect.getclosurevars(routine).nonlocals if _is_complete(routine) else {}
    constants = {name: routine.__globals__.get(name) for name in _names(code) if name.isupper()}
    fixed = {name: value for name, value in closed_over.items() if not isinstance(value, list | dict | set)}
    used = [given, routine.__defaults__, routine.__kwdefaults__, constants, fixed]
    return digest_of([_source(code), _stable(used)])


def _routine(function: Any) -> Any:
    inner = innermost(function)
    return inner if inspect.isroutine(inner) else type(inner).__call__


def _kind_of(step: dis.Instruction) -> str:
    """What the last instruction of a `return` gives."""
    if step.opname.endswith("_CONST"):
        return "none" if step.argval is None else "bool" if step.argval is True else "complaint"
    return "complaint" if step.opname in _MAKES_TEXT else "bool" if step.opname in _MAKES_A_BOOL else "unknown"


def _is_complete(routine: Any) -> bool:
    """A closure may name a variable that has no value yet."""
    try:
        return all(cell.cell_contents is not cell for cell in routine.__closure__ or ())
    except ValueError:
        return False


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


@functools.lru_cache(maxsize=256)
def _source(code: CodeType) -> str:
    """Not the bytecode, which changes with Python's version. Empty where there is no source, as in a REPL."""
    try:
        lines, _ = inspect.findsource(code)
        tree = ast.parse(textwrap.dedent("".join(lines)))
    except (OSError, SyntaxError, ValueError):
        return ""
    functions = [
        node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    ]
    return "\n".join(_body(node) for node in functions if _first_line(node) == code.co_firstlineno)


def _first_line(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _body(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> str:
    if isinstance(node, ast.Lambda):
        parts: list[ast.AST] = [node.body]
    else:
        parts = list(node.body[ast.get_docstring(node) is not None :])
    # Python's versions quote f-strings differently.
    return "\n".join(map(ast.unparse, parts)).replace('"', "'")


def _stable(value: Any, depth: int = 0) -> Any:
    """A value without a memory address or a set's order."""
    if isinstance(value, re.Pattern):
        return [str(value.pattern), value.flags]
    if isinstance(value, list | tuple | set | frozenset | dict) and depth < 10:
        parts = [_stable(item, depth + 1) for item in (value.items() if isinstance(value, dict) else value)]
        return parts if isinstance(value, list | tuple) else sorted(parts, key=repr)
    return repr(value) if isinstance(value, str | int | float | None) else type(value).__name__
