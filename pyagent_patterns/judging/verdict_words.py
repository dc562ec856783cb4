"""PASS, FAIL and their kin. A word that passes must stand alone; one that fails needs less."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pyagent_patterns.judging.reply_json import Conflict, key_of
from pyagent_patterns.judging.reply_text import HIDDEN, REPORTS, Reply, Span, UnreadableVerdict, limited
from pyagent_patterns.judging.score_values import CONDITIONAL

_YES = r"pass(?:ed)?|approved?|accept(?:ed)?|lgtm"
_NO = (
    r"fail(?:ed|s)?|reject(?:ed)?|revise|denied|(?:un|dis)approved|unacceptable"
    r"|(?:needs?|requires?)[ -]?(?:improvements?|revisions?|work|changes)|(?:changes|revisions?) (?:requested|required|needed)"
    r"|request changes|(?:not|no|(?:do|does|did) not|cannot|conditional(?:ly)?|partial(?:ly)?|provisional(?:ly)?)"
    rf"[ -](?:yet |a )?(?:{_YES}|acceptable|approval)"
)
_NAMES = "verdict|status|result|decision|evaluation|judge?ment|outcome|assessment|conclusion|recommendation|approval"
_LABEL = (
    rf"(?:(?:my|the|final|overall|review) ){{0,2}}(?:{_NAMES}|overall|answer|grade|rating|score|pass ?/ ?fail)"
    r" *+(?:\([^()\n]{1,30}\) *+)?(?:[:=|>\n–—-]|is\b:?)"
)
_DECORATION = rf"[^\w\n{HIDDEN}]{{0,12}}+"
_WORD = re.compile(
    rf"(?:^|(?<=[.!;|>,]))(?P<lead>{_DECORATION})(?P<label>{_LABEL}\s{{0,8}}+{_DECORATION})?"
    rf"(?:(?P<no>{_NO})|(?P<yes>{_YES}))\b",
    re.I | re.M,
)
_ECHO = re.compile(rf" *+(?:[/|,]|or\b) *+(?:or )?(?:{_YES}|{_NO})\b *+(?:$|[/|,>\]).:]|or\b)| *+[:=] *+\d", re.I)
_ECHOED = re.compile(r"(?:PASS|APPROVED) ?[|,] ?\Z")
_ANSWER = re.compile(
    r" *+[:=?|–—-]++ *+(?:(?P<yes>yes|true)\b|(?P<no>(?:no|false|n/a|none|never)\b(?! +(?!(?:way|because|since|it|the|this)\b)\w)|not yet|❌|$))",
    re.I,
)
_ALONE = re.compile(r"[^\w?<]*+(?:</[\w ]++>.*)?$")
_SET_OFF = re.compile(r" *+(?:[.!:,;(|\])–—]|- |feedback\b|score\b)", re.I)
_AT_ONCE = re.compile(
    rf"{CONDITIONAL.pattern}|\W*+(?:but|however|except|not(?: really| yet| quite| at all|\W*+$))\b", re.I
)
_STRINGS_ATTACHED = re.compile(
    r"\b(?:provided (?:that|you|the)|pending|subject to|on (?:the )?condition|(?:as|so) long as|contingent|assuming"
    r"|only (?:if|after|once|when)|(?:if|once|after|when|until|unless) you|must (?:first )?(?:be )?(?:fix|correct|address"
    r"|chang|remov|add)\w*+|(?:if|once|after) [^.\n]{1,60} (?:is|are) (?:fixed|corrected|addressed|added|removed|resolved)"
    r"|(?:but|however),? (?:first|please|fix|you)|before (?:merging|publishing|shipping|release|it can))\b",
    re.I,
)
_SAID_YES = re.compile(
    r"(?:^|(?<=[.!]) ) *+(?:(?:this|it|th(?:e|is) (?:draft|translation|response|answer|code|text|submission)) is ++approved"
    r"|I approve(?: (?:this|it|th(?:e|is) draft))?) *+[.!]? *+\Z",
    re.I | re.M,
)
_SAID_NO = re.compile(
    r"\b(?:FAIL(?:ED)?|REJECT(?:ED)?|REVISE|NEEDS (?:IMPROVEMENT|REVISION)"
    r"|(?i:not (?:yet |be )?approved|(?:is|remains) (?:unapproved|rejected)|(?:cannot|can't|not|don't|won't) approve"
    r"|I reject|(?:this|it|draft) (?:does not|doesn't) pass))\b"
)
_LABELLED_NO = re.compile(
    r"^[^\w\n]{0,12}+(?:final )?(?:verdict|decision|status) *+: *+(?:no *+\.?$|not\b|❌)", re.I | re.M
)
_REPORTING = re.compile(rf"\b(?:{REPORTS}|if|would|previous|earlier)\b", re.I)

_YES_KEY = re.compile(rf"(?:is|overall)?(?:{_YES}|passes|passing|acceptable|successcriteriamet|meetscriteria)")
_NO_KEY = re.compile(
    r"(?:is)?(?:fail(?:ed)?|reject(?:ed)?|revise|(?:needs|requires)(?:improvement|revision|work|changes))"
)
_NAME_KEY = re.compile(rf"(?:final|overall)?(?:{_NAMES}|grade|passfail)")


@dataclass(frozen=True)
class Word:
    """A verdict word in a reply."""

    passes: bool
    span: Span
    is_labelled: bool = False
    is_critique: bool = False
    """Whether it is part of a sentence, which the reviser should see whole."""


def words(reply: Reply, cut: list[Span]) -> list[Word]:
    """The verdict words in a reply's text. `cut` holds the scores, after which a word stands as on a new line."""
    characters = list(reply.view)
    for start, end in cut:
        characters[start:end] = "\n" * (end - start)
    view = "".join(characters)
    found = limited(_standalone(reply, view))
    found += [Word(False, label.span(), True, True) for label in _LABELLED_NO.finditer(view)]
    if not any(word.is_labelled for word in found):
        taken = {word.span[1] for word in found}
        for passes, pattern in ((False, _SAID_NO), (True, _SAID_YES)):
            found += [
                Word(passes, said.span(), is_critique=True)
                for said in pattern.finditer(view)
                if said.end() not in taken and not _is_aside(reply, view, said)
            ]
    return sorted(found, key=lambda word: word.span)


def agree(found: list[Word]) -> bool | None:
    """What the words say together, if there are any."""
    said = {word.passes for word in found}
    if len(said) < 2:
        return said.pop() if said else None
    leading = [word for word in found if word.is_labelled] or [word for word in found if word.span[0] == 0]
    if leading and not any(word.passes for word in leading):
        return False
    raise UnreadableVerdict("The reply says both pass and fail.")


def json_word(key: str, value: Any) -> bool | None:
    """What one member of a JSON verdict says, if it is a verdict word or flag."""
    key = key_of(key)
    inverts = bool(_NO_KEY.fullmatch(key))
    is_flag = inverts or bool(_YES_KEY.fullmatch(key))
    if not is_flag and not _NAME_KEY.fullmatch(key):
        return None
    if isinstance(value, Conflict):
        raise UnreadableVerdict(f'The reply gives "{key}" twice, with different values.')
    answer = {"true": True, "yes": True, "false": False, "no": False, "0": False}.get(str(value).casefold())
    if answer is not None:
        return (False if answer else None) if inverts else answer
    if inverts:
        return None
    said = agree(words(Reply.of(f"Verdict: {value}"), [])) if isinstance(value, str) else None
    if said is None and is_flag and not isinstance(value, list):
        raise UnreadableVerdict(f'"{key}" is neither true nor false.')
    return said


def _is_aside(reply: Reply, view: str, said: re.Match[str]) -> bool:
    around = view[max(0, said.start() - 8) : said.end() + 8]
    return bool(
        reply.in_feedback(said.start()) or reply.is_reported(said.start()) or re.search(r"PASS ?([/|,]|or)", around)
    )


def _standalone(reply: Reply, view: str) -> Iterator[Word]:
    first, last = len(view) - len(view.lstrip()), len(view.rstrip())
    for found in _WORD.finditer(view):
        start, end = found.span()
        rest = view[end : end + 300].partition("\n")[0].rstrip()
        word, labelled = found["yes"] or found["no"], bool(found["label"])
        opens_line = start == 0 or view[start - 1] == "\n"
        alone = bool(_ALONE.match(rest))
        if _ECHO.match(rest) or _ECHOED.search(view, max(0, start - 12), found.start("no" if found["no"] else "yes")):
            continue
        if not (opens_line or labelled or (word.isupper() and view[start - 1] != ",")):
            continue
        if labelled and not opens_line and view[start - 1] == "," and found["yes"]:
            continue
        in_feedback = reply.in_feedback(end - 1) and not labelled
        if found["no"] and opens_line and word.isupper() and not found["lead"].strip() and _SET_OFF.match(rest):
            in_feedback = False
        answer = _ANSWER.match(rest)
        if in_feedback and not (
            (opens_line and alone) or (answer and answer[0].strip(" :")) or end + len(rest) >= last
        ):
            continue
        if found["no"]:
            denied = answer and answer["no"] and not labelled
            stands = alone or (not in_feedback and (word.isupper() or _SET_OFF.match(rest)))
            if not denied and (labelled or stands or (answer and answer["yes"])):
                yield Word(False, (start, end), labelled, is_critique=not (alone or _SET_OFF.match(rest)))
            continue
        if answer and answer["no"]:
            yield Word(False, (start, end + answer.end()), labelled)
            continue
        if reply.is_reported(end - 1) or _REPORTING.search(reply.before(start) if not opens_line else ""):
            continue
        if answer and answer["yes"]:
            end, rest, labelled = end + answer.end(), rest[answer.end() :], True
        elif not labelled:
            is_item = re.search(r"[-•+|]|\[ \]", found["lead"]) or reply.text.startswith("* ", start)
            is_heading = answer is not None and start > first
            if (is_item and view[max(0, start - 2) : start] != "\n\n") or is_heading:
                continue
            if in_feedback and not (alone and opens_line and end + len(rest) >= last):
                continue
            if not alone and not (opens_line and (word.isupper() or start <= first)):
                continue
        if _AT_ONCE.match(rest) or _STRINGS_ATTACHED.search(view, end, end + 1000):
            if alone or _SET_OFF.match(rest) or _AT_ONCE.match(rest):
                yield Word(False, (start, end), labelled, is_critique=True)
        elif _ALONE.match(rest) or (_SET_OFF.match(rest) and (labelled or word.isupper() or rest[0] != ",")):
            yield Word(True, (start, end), labelled)
