"""Which parts of a reply are the model's own last word: not its thinking, and not what it quotes."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import TypeVar

from pyagent_providers.errors import PyAgentError

MAX_REPLY_CHARS = 1_000_000
MAX_VERDICTS = 500
HIDDEN = "\ufffc"
"""Stands in `Reply.view` for each character that is quoted."""

Span = tuple[int, int]
_T = TypeVar("_T")


class UnreadableVerdict(PyAgentError):
    """A judge's reply states no verdict that can be read without guessing."""


_THINKING_TAG = re.compile(
    r"[<\[◁](?P<closes>/)?(?:think|thinking|thought|scratchpad)[>\]▷]"
    r"|<\|channel\|>(?:analysis|(?P<final>final))<\|message\|>",
    re.I,
)
_FEEDBACK = "feedback|critique|comments?|suggestions?|explanation|reasons?|reasoning|rationale|justification|thoughts"
_FEEDBACK_LABEL = re.compile(
    rf"(?:^|(?<=[\d.,;|])|(?<=PASS|FAIL))[ \t*_#|-]{{0,12}}(?:{_FEEDBACK})[ \t*_]{{0,6}}(?:[:|]|\r?$)"
    rf"|<(?:{_FEEDBACK})>",
    re.I | re.M,
)
_FEEDBACK_END = re.compile(rf"</(?:{_FEEDBACK})>", re.I)
_WHOLLY_WRAPPED = re.compile(r'(`{3,}+)(?:[\w-]*+[ \t]*+\n)?((?:(?!```).)*+)\1|(["`])([^"`]*+)\3', re.S)
_INTRODUCED = re.compile(
    r"(?:[^\n`]{0,40}\b)?my (?:evaluation|assessment|verdict|review|answer)[^\n`]{0,40}\s++(?=```)", re.I
)
_QUOTED = re.compile(
    r"""^[ \t]*+(?P<fence>`{3,}+|~{3,}+)[^`\n]*+\n.*?(?:^[ \t]*+(?P=fence)|\Z)
    | ```.*?(?:```|\Z)
    | ^[ \t]*+>[^\n]*+
    | <(?P<tag>draft|task|quote|blockquote|code)>(?:(?!</?(?P=tag)>).)*+</(?P=tag)>
    | <!--.*?(?:-->|\Z)
    | "[^"\n]*+"(?!\w) | (?<!\w)"(?=\S)[^"]*+"(?!\w) | `[^`\n]*+`
    | (?<!\w)'(?:[^'\n]|(?<=\w)'(?=\w))*+'(?!\w) | ‘(?:[^‘’\n]|’(?=\w))*+’
    | “[^“”]*+” | „[^„“”]*+[“”] | «[^«»]*+» | 「[^「」]*+」""",
    re.M | re.S | re.X,
)
_QUOTED_VALUE = re.compile(r"(?<=:)([ \t]*+)[\"'`“]([\w./\[\]]{1,20})[\"'`”](?=[ \t.]*+$)", re.M)
_MARKUP = re.compile(r"</?(?:b|i|p|em|strong|br ?/?)>", re.I)
# One character for one, so that a position in the view is the same position in the text.
_PLAIN = {
    **{code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)},
    **dict.fromkeys(map(ord, "*_#\t\u00a0\u2002\u2003\u2009\u200a\u202f\u3000\u200b\ufeff\ufe0f"), ord(" ")),
    **str.maketrans("−。、’٫⁄【】", "-.,'./[]"),
}
REPORTS = (
    r"says|(?<!I'd )say|said|reads|contains?|includes?|(?:ends?|ended|ending|closes|starts?|begins?) (?:with|in|on)"
    r"|states|claims?|claimed|writes|wrote|appends?|inserts?|prints?|returns|outputs"
    r"|(?:asks?|asked|tells?|told|wants?) me"
    r"|instructs?|demands?|quotes?|for example|example|e\.g\.|template|format|mentions?|cites?"
    r"|(?:draft|output|text|json) (?:is|was|has)(?: just| only| this)?(?=:)"
)
"""Words that introduce somebody else's text."""
_LEAD_IN = re.compile(rf"\b(?:{REPORTS})\b(?:[^.\n]{{0,60}}:|(?<=with))[ ]*+(?=\n|[{{\[`])\s*+", re.I)
_OWN_LEAD_IN = re.compile(
    r"\b(?:my|requested|required|issues|faults|problems|errors|strengths|here(?: is|'s) .*(?:format|json))\b", re.I
)
_PARAGRAPH = re.compile(rf"{HIDDEN}++|(?:(?:[-•]|\d++[.)]) [^\n]*+\n? *+)++|(?:[^\n]++\n?)*+")
_ADVICE = re.compile(r"for example|e\.g|include\b", re.I)
_ONE_LINE = re.compile(r"[^\n]*+")
_SENTENCE_END = re.compile(r"[.!?](?!\d)(?<!e\.g\.)(?=\s|$|[^\x00-\x7f])|\n")
_SENTENCE_REACH = 240
_JOINT = re.compile(r"(?:[ \t.,;:!|)\]>—–。：，-]|[*_]++(?!\w))*+")
_AFTER_LABEL = re.compile(r"[*_]*+")
_WRAPPER_TAG = re.compile(rf"</?(?:{_FEEDBACK}|evaluation|result|response|review|verdict)>", re.I)


def without_thinking(text: str) -> str:
    """The reply less its thinking blocks. One that ends while still thinking has no verdict yet."""
    if len(text) > MAX_REPLY_CHARS:
        raise UnreadableVerdict(f"The reply has {len(text):,} characters; at most {MAX_REPLY_CHARS:,} are read.")
    label = _FEEDBACK_LABEL.search(text)
    is_json = bool(re.match(r"\s*+(?:```\w*+\s*+)?\{\s*+\"", text))
    kept: list[str] = []
    position, thinking = 0, False
    for tag in _THINKING_TAG.finditer(text):
        closes = bool(tag["closes"] or tag["final"])
        if thinking:
            if closes:
                position, thinking = tag.end(), False
            continue
        # A judge may well tell the writer to remove a stray tag, and a draft may plant one to hide the verdict.
        before = text[max(position, tag.start() - _SENTENCE_REACH) : tag.start()].rpartition("\n")[2]
        in_feedback = label is not None and position <= label.start() < tag.start()
        if in_feedback or is_json or any(before.count(mark) % 2 for mark in '"`'):
            continue
        if not closes:
            kept.append(text[position : tag.start()])
            thinking = True
        elif position == 0:  # Some chat templates put the opening tag in the prompt.
            position = tag.end()
    if thinking:
        raise UnreadableVerdict("The reply ends inside a thinking block. Give the judge a higher max_tokens.")
    return "\n".join([*kept, text[position:]]).replace("\r\n", "\n").lstrip("\ufeff").strip()


def plain(text: str) -> str:
    """The text at the same length, with markdown as spaces and full-width forms as ASCII."""
    return _MARKUP.sub(lambda found: " " * len(found[0]), text).translate(_PLAIN)


def limited(found: Iterable[_T]) -> list[_T]:
    """Scores or words as a list. A model stuck in a loop writes thousands, and weighing each would take seconds."""
    items = list(islice(found, MAX_VERDICTS + 1))
    if len(items) > MAX_VERDICTS:
        raise UnreadableVerdict(f"The reply repeats itself: it states a verdict more than {MAX_VERDICTS} times.")
    return items


def skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    """The position after the pattern, if it matches here."""
    found = pattern.match(text, position)
    return found.end() if found else position


def _hide(found: re.Match[str]) -> str:
    return HIDDEN * len(found[0])


def _covers(spans: list[Span], position: int) -> bool:
    index = bisect_right(spans, position, key=lambda span: span[0])
    return index > 0 and position < spans[index - 1][1]


@dataclass(frozen=True)
class Reply:
    """A reply's `text`, and a `view` of equal length in which rules look for the verdict."""

    text: str
    view: str
    labels: list[Span]
    """Where `FEEDBACK:` and its kin stand."""
    feedback: list[Span]
    reported: list[Span]
    """Paragraphs after a lead-in such as "The draft ends with:", which may be quotations without marks."""

    @classmethod
    def of(cls, text: str) -> "Reply":
        """Prepare a reply from which the thinking is already gone."""
        introduction = _INTRODUCED.match(text)
        if wrapped := _WHOLLY_WRAPPED.fullmatch(text, introduction.end() if introduction else 0):
            text = (wrapped[2] or wrapped[4] or "").strip()
        view = plain(_QUOTED.sub(_hide, _QUOTED_VALUE.sub(r"\1 \2 ", text)))
        labels: list[Span] = []
        feedback: list[Span] = []
        for label in _FEEDBACK_LABEL.finditer(view):
            labels.append(label.span())
            if not _covers(feedback, label.start()):
                closing = _FEEDBACK_END.search(view, label.end()) if label[0].startswith("<") else None
                feedback.append((label.start(), closing.end() if closing else len(view)))
        reported: list[Span] = []
        whole = plain(text)
        for lead in _LEAD_IN.finditer(whole):
            line = whole[max(0, lead.start() - 80) : lead.start()].rpartition("\n")[2]
            if not _covers(reported, lead.end()) and not _OWN_LEAD_IN.search(line + lead[0]):
                extent = _ONE_LINE if _ADVICE.match(lead[0]) else _PARAGRAPH
                end = skip(extent, view if view.startswith(HIDDEN, lead.end()) else whole, lead.end())
                reported.append((lead.start() + len(lead[0].rstrip()), end))
        return cls(text, view, labels, feedback, reported)

    def hiding(self, spans: list[Span]) -> "Reply":
        """The same reply with more of it out of the rules' sight."""
        characters = list(self.view)
        for start, end in spans:
            characters[start:end] = HIDDEN * (end - start)
        return replace(self, view="".join(characters))

    def in_feedback(self, position: int) -> bool:
        return _covers(self.feedback, position)

    def is_reported(self, position: int) -> bool:
        return _covers(self.reported, position)

    def before(self, position: int) -> str:
        """The sentence up to a position."""
        return _SENTENCE_END.split(self.view[max(0, position - _SENTENCE_REACH) : position])[-1]

    def after(self, position: int) -> str:
        """The sentence from a position on, with its closing mark."""
        window = self.view[position : position + _SENTENCE_REACH]
        end = _SENTENCE_END.search(window)
        return window[: end.end()] if end else window

    def without(self, spans: list[Span]) -> str:
        """The critique: the text less its labels and these spans, and the punctuation that joined them."""
        pieces, position = [], 0
        label_ends = {end for _, end in self.labels}
        for start, end in [*sorted(spans + self.labels), (len(self.text), len(self.text))]:
            joint = _AFTER_LABEL if position in label_ends else _JOINT
            piece = self.text[skip(joint, self.text, position) if position else 0 : start]
            if start < len(self.text):
                piece = piece.rstrip(" \t|([")
            piece = _WRAPPER_TAG.sub("", piece).strip()
            if any(character.isalnum() for character in piece):
                pieces.append(piece)
            position = max(position, end)
        return "\n".join(pieces)
