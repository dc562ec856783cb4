"""One stated number as a score: its denominator, its scale, and whether it is a score at all."""

import re
from dataclasses import dataclass
from typing import Any

from pyagent_patterns.judging.reply_text import plain

Scale = tuple[float, float]

NUMBER = r"(?:\d{1,9}+(?:[.,]\d{1,20}+)?+|\.\d{1,20}+)(?!\d)"
_TO = r"(?:[ ]*+[-–—~][ ]*+|[ ]++(?:to|and)[ ]++)"
_RANGE = rf"-?{NUMBER}(?:[ ]?\([^()\n]{{1,20}}\))?{_TO}"
_STATED_SCALE = re.compile(
    rf"(?:\bscale:? (?:of |from )?{_RANGE}|\({_RANGE}|\bout of |\(/|\bmax(?:imum)?\.?:? )({NUMBER})"
    rf"|{_RANGE}({NUMBER}) scale|({NUMBER})[ -]point scale",
    re.I,
)
_VALUE = re.compile(
    rf"""(?P<open>(?:[\[(]{{1,2}}|<(?=[\d./]{{1,9}}>))[ ]*+)?(?P<number>[-+]?{NUMBER})(?:[ ]*+\]{{1,2}})?
    (?:[ ]*+(?:points?|pts|stars?)\b|[ ]?[点分점])?
    (?: [ ]*+(?P<percent>%|percent\b)
      | [ ]*+(?P<bracket>\()?(?:\n?/
          |(?:out[ ]of|of|von|sur|de|su|из)(?:[ ]a)?(?:[ ]possible|[ ]maximum(?:[ ]of)?)?[ ]
          |on[ ]a[ ]scale[ ](?:of|from)[ ]{_RANGE})[ ]*+(?P<top>{NUMBER}|five\b|ten\b|(?:a[ ]|one[ ])?hundred\b)
        (?(bracket)\)|)(?:[ ]*+(?:points?|pts|stars?)\b|[点分점])?
    )?(?(open)(?:[ ]*+[\])>]{{1,2}})?|)""",
    re.I | re.X,
)
_SPELT = {"five": 5.0, "ten": 10.0, "hundred": 100.0}
# Ranges, sums, corrections, questions and thousands all go on where a score would have ended.
_GOES_ON = re.compile(
    rf"""[.,:]\d | [-–—~]\d | [ ]*+(?:[?+=/×^%→…½]|->|\.\.) | [ ]*+(?:,[ ]*+)?(?:or|to|maybe)[ ]++(?:an?[ ])?\d
    | [ ]*+[-–—~,][ ]*+{NUMBER}[ ]*+(?:[/\n,]|\.(?!\d)|out[ ]of|$) | [eE][-+]?\d | ["”]
    | [ ]*+-[ ]*+{NUMBER}[ ]*+[-=] | [ ]*+\((?:example|{NUMBER}[ ]?=[ ]?worst)
    | [ ]++(?:for|on|in|\()[^\d.]{{1,30}}(?:[,;]|and|but)[ ](?:only[ ]|an?[ ])?{NUMBER}(?:/|[ ](?:for|on|in|\())""",
    re.X,
)
_ENDS = re.compile(
    r"[ ]*+(?:$|[^\w ]|[^\x00-\x7f])"
    r"|[ ]++(?:[A-Z]|(?i:because|since|as|due|given|overall|and|but|for|on|in|to|with|which|based|feedback)\b)"
)
CONDITION = (
    r"if|unless|once|provided|providing|pending|assuming|until|subject to|(?:as|so) long as|contingent|after|when"
    r"|conditional(?:ly)?|on (?:the )?condition|with (?:\w+ ){0,2}(?:changes?|fix(?:es)?|edits?|revisions?"
    r"|corrections?|reservations?|conditions?|caveats?|modifications?)"
)
CONDITIONAL = re.compile(
    rf"[ ,(]*+(?:but )?(?:only )?(?!with no)(?:{CONDITION})\b"
    r"|[ :—–-]*+(?:only )?(?:if|provided that|assuming|pending)\b",
    re.I,
)
"""What takes back the score or word just before it. After a dash, "when" and "after" more often start a reason."""


@dataclass(frozen=True)
class Value:
    """A number where a score could stand."""

    score: float | None
    """On our scale; None if the number is off it, or is no single, plain score."""
    end: int
    has_denominator: bool


def value_at(view: str, position: int, scale: Scale, context: str = "") -> Value | None:
    """The number that starts at a position, if one does. `context` is nearby text that may state another scale."""
    found = _VALUE.match(view, position)
    if not found:
        return None
    top = 100.0 if found["percent"] else _number(found["top"]) if found["top"] else None
    stated = top is not None
    rest = view[found.end() : found.end() + 80].partition("\n")[0]
    if top is None and (named := _STATED_SCALE.search(context) or _STATED_SCALE.search(rest[:30])):
        top = _number(named[named.lastindex or 1])
    is_thousands = re.fullmatch(r"[1-9]\d*,\d{3}", found["number"])
    if is_thousands or _GOES_ON.match(rest) or CONDITIONAL.match(rest) or not _ENDS.match(rest):
        return Value(None, found.end(), stated)
    return Value(on_scale(_number(found["number"]), top, scale), found.end(), stated)


def json_score(value: Any, scale: Scale, top: Any = None) -> float | None:
    """A JSON number, or a string such as "7/10", on our scale."""
    if isinstance(top, str):
        top = _number(last[-1]) if (last := re.findall(NUMBER, top[:40])) else None
    elif isinstance(top, list) and top:
        top = top[-1]
    if not _is_number(top):
        top = None
    if isinstance(value, str):
        found = value_at(plain(value).strip(), 0, scale, "" if top is None else f"out of {top}")
        return found.score if found else None
    return on_scale(value, top, scale) if _is_number(value) else None


def on_scale(number: float, top: float | None, scale: Scale) -> float | None:
    """A number out of `top` as a score, or None if it is off the scale."""
    low, high = scale
    if top is None or top == high:
        return float(number) + 0.0 if low <= number <= high else None  # Adding zero turns -0 into 0.
    if top <= 0 or not 0 <= number <= top:
        return None
    # 8/10 is 4 on a scale of 1 to 5, as people count, and not 4.2.
    floor = min(low, 0)
    return float(max(low, min(high, round(floor + number / top * (high - floor), 10))))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e15


def _number(text: str) -> float:
    return _SPELT.get(text.casefold().split()[-1]) or float(text.replace(",", ".") if text[-1].isdigit() else 0)
