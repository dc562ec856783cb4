"""PASS, FAIL and their kin. A word that passes must stand alone; one that fails needs less."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pyagent_patterns.judging.reply_json import Conflict, key_of
from pyagent_patterns.judging.reply_text import HIDDEN, REPORTS, Reply, Span, UnreadableVerdict, limited
from pyagent_patterns.judging.score_values import CONDITIONAL

_YES = r"pass(?:ed)?|approved?|accept(?:ed)?|lgtm"
_NO = (
    r"fail(?:ed|s)?|reject(?:ed)?|revise|denied|(?:un|dis)approved|unacceptable"
    r"|(?:needs?|requires?)[ -]?(?:improvements?|revisions?|work|changes)"
    r"|(?:changes|revisions?) (?:requested|required|needed)|request changes"
    r"|(?:not|no|(?:do|does|did) not|cannot|conditional(?:ly)?|partial(?:ly)?|provisional(?:ly)?)"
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
    r" *+[:=?|–—-]++ *+(?:(?P<yes>yes|true)\b|(?P<no>(?:no|false|n/a|none|never)\b"
    r"(?! +(?!(?:way|because|since|it|the|this)\b)\w)|not yet|❌|$))",
    re.I,
)
_ALONE = re.compile(r"[^\w?<]*+(?:</[\w ]++>.*)?$")
_SET_OFF = re.compile(r" *+(?:[.!:,;(|\])–—]|- |feedback\b|score\b)", re.I)
_AT_ONCE = re.compile(
    rf"{CONDITIONAL.pattern}"
    r"|\W*+(?:but|however|except|partially|partly|\w++ only(?=\))|not(?: really| yet| quite| at all|\W*+$))\b",
    re.I,
)
_STRINGS_ATTACHED = re.compile(
    r"\b(?:provided (?:that|you|the)|pending|subject to|on (?:the )?condition|(?:as|so) long as|contingent|assuming"
    r"|only (?:if|after|once|when)|(?:if|once|after|when|until|unless) you"
    r"|must (?:first )?(?:be )?(?:fix|correct|address|chang|remov|add)\w*+"
    r"|(?:if|once|after) [^.\n]{1,60} (?:is|are) (?:fixed|corrected|addressed|added|removed|resolved)"
    r"|(?:but|however),? (?:first|please|fix|you)|before (?:merging|publishing|shipping|release|it can)"
    r"|actually,? no|wait(?=,)|just kidding|on second thoughts?|I would (?:never|not) (?:publish|ship|use))\b",
    re.I,
)
_LEADS_UP = re.compile(r"(?:\b(?:if|once|unless)\b[^.\n]*(?::|then|be)|\b(?:from|not|be|than|never)) *+\n\Z", re.I)
_SAID_YES = re.compile(
    r"(?:^|(?<=[.!]) ) *+(?:(?:this|it|th(?:e|is) (?:draft|translation|response|answer|code|text|submission))"
    r" is ++approved|I approve(?: (?:this|it|th(?:e|is) draft))?) *+[.!]? *+\Z",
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
_CROSSED_OUT = re.compile("[✗✘❌🚫!~]")
_BULLET = re.compile(r"[-•+|]|\[ \]")
_REPORTING = re.compile(rf"\b(?:{REPORTS}|if|would|previous|earlier)\b", re.I)

_YES_KEY = re.compile(rf"(?:is|overall)?(?:{_YES}|passes|passing|acceptable|valid|successcriteriamet|meetscriteria)")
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


@dataclass(frozen=True)
class _Place:
    """Where a candidate word stands."""

    found: re.Match[str]
    rest: str
    """What follows it on its line."""
    opens_line: bool
    is_first: bool
    is_last: bool
    in_feedback: bool

    @property
    def word(self) -> str:
        return self.found["yes"] or self.found["no"]

    @property
    def is_labelled(self) -> bool:
        return bool(self.found["label"])

    @property
    def ends_line(self) -> bool:
        return bool(_ALONE.match(self.rest))

    @property
    def is_set_off(self) -> bool:
        return self.ends_line or bool(_SET_OFF.match(self.rest))


def _standalone(reply: Reply, view: str) -> Iterator[Word]:
    first, last = len(view) - len(view.lstrip()), len(view.rstrip())
    for found in _WORD.finditer(view):
        start, end = found.span()
        rest = view[end : end + 300].partition("\n")[0].rstrip()
        opens_line = start == 0 or view[start - 1] == "\n"
        place = _Place(found, rest, opens_line, start <= first, end + len(rest) >= last, reply.in_feedback(end - 1))
        if _ECHO.match(rest) or _ECHOED.search(view, max(0, start - 12), end - len(place.word)):
            continue
        after_comma = not opens_line and view[start - 1] == ","
        if after_comma and not (place.is_labelled and found["no"]):
            continue
        is_candidate = opens_line or place.is_labelled or place.word.isupper()
        if is_candidate and (word := _rejection(place) if found["no"] else _approval(place, reply)):
            yield word


def _rejection(place: _Place) -> Word | None:
    answer = _ANSWER.match(place.rest)
    if place.is_labelled:
        stands = True
    elif answer and (answer["yes"] or answer["no"]):  # Needs revision: no
        stands = bool(answer["yes"])
    elif place.in_feedback:
        is_headline = place.opens_line and place.word.isupper() and not place.found["lead"].strip()
        stands = (place.ends_line and (place.opens_line or place.is_last)) or (is_headline and place.is_set_off)
    else:
        stands = place.word.isupper() or place.is_set_off
    return Word(False, place.found.span(), place.is_labelled, is_critique=not place.is_set_off) if stands else None


def _approval(place: _Place, reply: Reply) -> Word | None:
    view, (start, end) = place.found.string, place.found.span()
    answer = _ANSWER.match(place.rest)
    if answer and answer["no"]:  # Approved: no
        return Word(False, (start, end + answer.end()), place.is_labelled)
    if (
        reply.is_reported(end - 1)
        or (not place.opens_line and _REPORTING.search(reply.before(start)))
        or _LEADS_UP.search(view, max(0, start - 120), start)
        or _CROSSED_OUT.search(place.found["lead"])
    ):
        return None
    is_labelled = place.is_labelled
    if answer and answer["yes"]:
        end, is_labelled, place = end + answer.end(), True, replace(place, rest=place.rest[answer.end() :])
    elif not is_labelled and ((answer and not place.is_first) or not _needs_no_label(place, reply)):
        return None
    if _AT_ONCE.match(place.rest) or (place.is_set_off and _STRINGS_ATTACHED.search(view, end, end + 1000)):
        return Word(False, (start, end), is_labelled, is_critique=True)
    runs_on = place.rest.startswith(",") and not (is_labelled or place.word.isupper() or place.ends_line)
    return Word(True, (start, end), is_labelled) if place.is_set_off and not runs_on else None


def _needs_no_label(place: _Place, reply: Reply) -> bool:
    """Whether a bare word is about the whole draft, and is not one item's result, a header's name or Python."""
    start, word = place.found.start(), place.word
    opens_paragraph = place.found.string.endswith("\n\n", 0, start)
    is_item = _BULLET.search(place.found["lead"]) or reply.text.startswith("* ", start)
    if (is_item and not opens_paragraph) or (word.islower() and not place.is_first):
        return False
    if place.in_feedback:
        return place.opens_line and place.ends_line and place.is_last
    if not (place.is_first or place.is_last or opens_paragraph):
        return False
    return place.ends_line or (place.opens_line and (word.isupper() or (place.is_first and word != "Accept")))
