"""Where a reply in text states its score. The rules run from the most explicit form to the least."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from pyagent_patterns.judging.reply_text import HIDDEN, REPORTS, Reply, Span, UnreadableVerdict, limited, plain, skip
from pyagent_patterns.judging.score_values import CONDITION, NUMBER, Scale, value_at


class Rank(IntEnum):
    TOTAL = 0  # Overall score: 7, [[7]]
    LABEL = 1  # SCORE: 7, <score>7</score>, JSON, a leading number
    ASIDE = 2  # Usefulness: 7, Nota: 7
    PROSE = 3  # I would rate it a 7.
    OTHER = 4  # Spam score: 7. Never the score, but it can cast doubt on one.


@dataclass(frozen=True)
class Mention:
    """A place where a score is stated, or should be."""

    rank: Rank
    score: float | None
    span: Span
    is_placeholder: bool = False


_SCORE = r"score|rating|grade"
_FOREIGN = (
    r"nota|note(?= ?: ?[\d.,]{1,5} ?(?:/|sur))|puntuaci[oó]n|puntaje|calificaci[oó]n|pontua[cç][aã]o|punteggio|voto"
    r"|bewertung|punktzahl|оценка|評価|点数|スコア|评分|評分|得分|分数|总分|점수"
)
_MERIT = "usefulness|useful|helpfulness|helpful|correctness|quality"
"""Names for the worth of a whole draft. Any other aspect alone may be the first of several."""
_ASPECT = f"{_MERIT}|completeness|relevance|accuracy|coherence|clarity|fluency|consistency|readability|creativity"
_SEPARATOR = r"[ ]*+(?P<range>\([^()\n]{1,40}\)|out of \d{1,4})?[ ]*+(?P<sign>[:=|→]|[-–—](?= ))?[ ]*+"
_LABEL = re.compile(
    rf"(?<![^\W\d\u3040-\u9fff])(?:(?P<score>{_SCORE})(?: (?:for|of) (?P<part>[a-z]{{3,20}}))?|(?P<foreign>{_FOREIGN})"
    rf"|(?P<aspect>{_MERIT})|(?P<total>overall|total|verdict|evaluation))(?![a-z]){_SEPARATOR}",
    re.I,
)
_TOTAL_WORDS = {"overall", "final", "total", "average", "weighted", "combined"}
_FILLER_WORDS = {
    "my",
    "the",
    "a",
    "its",
    "so",
    "therefore",
    "thus",
    "numeric",
    "result",
    "evaluation",
    "review",
    "draft",
}
_ANOTHER_NUMBER = re.compile(
    r"\b(?:previous|prior|last|earlier|old|original|initial|first|target|required|passing|pass|min|minimum|max|maximum"
    r"|perfect|best|highest|ideal|potential|possible|expected|desired|confidence|risk|severity|toxicity|self|sub"
    r"|tentative|preliminary|provisional|credit|test)\b",
    re.I,
)
_NOT_ITS_OWN = re.compile(
    rf"\b(?:{REPORTS}|if|unless|once|until|at first|initially|originally|previous(?:ly)?|earlier|thought|tempted"
    r"|itself|themselves|author|writer|would have|and (?:I|it)(?:'d|'ll| would| will))\b"
    r"|^\W*+(?:with|after(?! (?:\w+ )?(?:review|read|consider|evaluat))|without|had)\b",
    re.I,
)
_UNREAL = re.compile(
    r"\b(?:not|never|no|cannot|hardly|could|might|may|should|will|must|needs?|requires?|maybe|perhaps|than|from|least"
    r"|(?<!I )(?<!we )would|to (?:get|earn|reach|achieve|receive|rate|score|deserve|merit|be|warrant|justify))\b|n't\b",
    re.I,
)
_CLAUSE = re.compile(r"[,;:(]|\b(?:and|but|so|therefore|thus|hence)\b", re.I)
_LATER_CONDITION = re.compile(
    rf"\b(?:{CONDITION}|means|requires|would be|is reserved)\b|\?|^(?:,|,? (?:and|but|while)) the\b", re.I
)
_DENIABLE = re.compile(r" (?:for|of|would be)\b")
_REASON = re.compile(r"\b(?:because|since|as|due to)\b", re.I)
_CORRECTION = re.compile(r"\b(?:actually|wait|correction|on reflection|second thought|revised|instead|lower)\b", re.I)
_RETRACTION = re.compile(r"\b(?:on reflection|second thoughts?|make that|correction)[,:]? (?:an? )?(?=\d)", re.I)
_PLACEHOLDER = re.compile(r"(?:[XN]|<[^<>\n]{1,40}>|\[[^\d\]\n]{1,40}\])(?:/\d{1,4})?[ ]*+(?:\n|$)", re.I)
_NO_SCORE = re.compile(r"\s*+(?:n/?a|none|null|nan|unknown|tbd)\b", re.I)
_TAG = re.compile(rf"<(?P<name>(?P<total>(?:overall|final|total) )?(?:{_SCORE}))>\s*+|\[RESULT\][ :]*+", re.I)
_CLOSING_TAG = re.compile(r"\s*+</[\w ]{1,20}>")
_BRACKETS = re.compile(rf"(?<![\w\[])\[\[(?= *+-?{NUMBER}(?: ?/ ?{NUMBER})? *+\]\])|(?<=[^\x00-\x7f])\[\[(?=\d)")
_LAST_QUOTE = re.compile(r"[\"“'`]((?:\w{1,12}[:：] ?)?\[\[[\d.,]{1,8}\]\])\.?[\"”'`][.。]?\Z", re.I)
_RATES = re.compile(rf"\b(?:rate[ds]?|{_SCORE}|give)\b|{_FOREIGN}|^\s*+$", re.I)
_NEXT_LINE = re.compile(r"\s*+")
_ALONE = re.compile(rf"[ .]*+(?:\n|$)| ++[-–—(]|[–—]|- | (?:{_ASPECT})\b", re.I)
_NUMBERED_LINE = re.compile(r"^ *+\d{1,2} *+[-–—]", re.M)
_ARTICLE = r"(?:an? )?(?:solid |strong |perfect |weak )?"
_PROSE = re.compile(
    rf"""\b(?: (?:receives?|gets?|earns?|deserves?|merits?|warrants?|(?:assign|award)(?:s|ed)?|g[ai]ve[ns]?|giving
          |is|in)[ ](?:[\w']{{1,20}}[ ]){{0,6}}?(?:{_SCORE})[ ]of | (?<=\()(?:{_SCORE})[ ]of
      | (?:{_SCORE}|{_MERIT})(?:[ ](?:of|for)[ ][^.\n\d]{{1,80}}?)?[ ](?:is|(?<=score[ ])would[ ]be):?
      | (?:rate[ds]?|grade[d]?|(?<=I[ ])score|(?<=d[ ])score)[ ](?:[^.\n\d]{{0,80}}?[ ])??(?:as|at|an?|it|this):?
      | (?:give|gave|giving|award|assign)[ ](?:it|this|th(?:e|is)(?:[ ][\w']{{1,20}}){{1,3}}?)
      | (?:I|I'd|I[ ]would)[ ](?:give|rate|award|assign) | scores | rates | rated | earns | deserves | gets[ ]an?
    )[ ]++{_ARTICLE.replace(" ", "[ ]")}(?=[-\d])
    | (?:\b(?:overall,?|it's|it[ ]is|this[ ]is|gets|I'd[ ]say)[ ]++|^[ ]*+|(?<=[.!])[ ]++){_ARTICLE.replace(" ", "[ ]")}
      (?={NUMBER}[ ]?(?:/|out[ ]of)[ ]?{NUMBER}(?:[ ]overall|[ ]for[ ]me)?[ ]*+(?:[.!,]|$))""",
    re.I | re.X | re.M,
)


def mentions(reply: Reply, scale: Scale) -> list[Mention]:
    """Every statement of a score in a reply's text."""
    rules = (_labels, _tags, _brackets, _leading, _one_row_table, _prose)
    found = limited(mention for rule in rules for mention in rule(reply, scale))
    return found or list(_closing_quotation(reply, scale))


def settle(found: list[Mention], reply: Reply, scale: Scale) -> tuple[float | None, list[Span]]:
    """The score on which the most explicit mentions agree, and the spans that say nothing else."""
    own = [mention for mention in found if mention.rank is not Rank.OTHER and not reply.is_reported(mention.span[0])]
    stated = [mention for mention in own if not mention.is_placeholder]
    if not own:
        return None, []
    totals, labels = ([mention for mention in stated if mention.rank is rank] for rank in (Rank.TOTAL, Rank.LABEL))
    if totals and len(labels) > 1 and all(_under_heading(reply, label) for label in labels):
        chosen = totals
    elif totals or labels:
        chosen = totals + labels
    elif len(stated) < len(own):
        raise UnreadableVerdict("The reply repeats the format without filling in a score.")
    elif len({name.casefold() for name in _ASPECT_LINE.findall(reply.view)}) > 1 or lists_parts(reply, stated):
        chosen = [mention for mention in stated if "overall" in reply.before(mention.span[1]).casefold()]
        if not chosen:
            return None, []
    else:
        chosen = stated
    scores = set()
    for mention in chosen:
        if mention.score is None:
            said = " ".join(reply.view[mention.span[0] : mention.span[1] + 20].split())[:60]
            raise UnreadableVerdict(f"{said!r} is not one score from {scale[0]:g} to {scale[1]:g}.")
        scores.add(mention.score)
    score, last = max(scores), max(mention.span[1] for mention in chosen)
    for other in found:
        # What is too doubtful to give the score can still cast doubt on a higher one.
        if other.score is not None and other.score < score:
            corrects = other.span[0] >= last and _CORRECTION.search(reply.before(other.span[1]))
            if corrects or (other.rank <= Rank.LABEL and reply.is_reported(other.span[0]) and other.span[0] >= last):
                scores.add(other.score)
    if (retracted := _RETRACTION.search(reply.view, last)) and (value := value_at(reply.view, retracted.end(), scale)):
        scores.add(min(score, value.score if value.score is not None else score))
    if len(scores) > 1:
        raise UnreadableVerdict(f"The reply states different scores: {min(scores):g} and {score:g}.")
    return score, [mention.span for mention in chosen if mention.rank is not Rank.PROSE]


_HEADING = re.compile(r"[ \d.)]*+[^\W\d][\w &/-]{1,40}+:? *+")
_TABLE = re.compile(r"^\|(?P<head>[^\n]++)\n\|[ :|-]++\n\|(?P<row>[^\n]++)(?!\n\|)", re.M)
_LEADING_WORD = re.compile(r"\s*+(?:(?:PASS|FAIL|APPROVED)[ :,(—–-]++(?=[\d.]++ ?(?:/|out of)))?")
_ASPECT_LINE = re.compile(rf"^[ \d.)|•-]*+({_ASPECT})(?: score)? *+[:|]", re.I | re.M)
_PART_LINE = re.compile(rf"^[ \d.)|•-]*+([^\W\d][\w ]{{0,30}})[:|] *+{NUMBER}(?: ?/ ?\d++)? *+(?:$|[-–—(|.,;])", re.M)


def _under_heading(reply: Reply, mention: Mention) -> bool:
    """Whether a score is that of one section, and so a part of the total."""
    line = reply.view[max(0, mention.span[0] - 80) : mention.span[0]].rstrip(" \n-").rpartition("\n")[2]
    return bool(_HEADING.fullmatch(line))


def lists_parts(reply: Reply, stated: list[Mention]) -> bool:
    """Whether a line other than these mentions has the form `Name: 7`."""
    ours = {mention.span[1] for mention in stated}
    return any(
        ours.isdisjoint(range(line.start(), line.end() + 1)) and not _ANOTHER_NUMBER.search(line[1])
        for line in _PART_LINE.finditer(reply.view)
    )


def _labels(reply: Reply, scale: Scale) -> Iterator[Mention]:
    view = reply.view
    for label in _LABEL.finditer(view):
        start = skip(_NEXT_LINE, view, label.end())
        wraps = start > label.end() or start == len(view)
        if not (label["sign"] or wraps or view[start].isdigit()) or view[label.start() - 1 : label.start()] == "<":
            continue
        sentence = reply.before(label.start())
        lead = re.split(r"[,;:|(]|\s[-–—]\s|\d", sentence)[-1]
        words = set(re.findall(r"[a-z']+", lead.casefold())) - _FILLER_WORDS
        if len(words) > 3 or _ANOTHER_NUMBER.search(lead) or _UNREAL.search(lead) or _NOT_ITS_OWN.search(sentence):
            continue
        is_total = bool(words & _TOTAL_WORDS or label["total"])
        opens_line = not re.search(r"[^\W\d]", re.sub(r"PASS|FAIL", "", sentence[: len(sentence) - len(lead)]))
        about = words - _TOTAL_WORDS | ({label["part"].casefold()} if label["part"] else set())
        if label["score"] and about and about.isdisjoint(_MERIT.split("|")):
            rank = Rank.OTHER
        elif label["foreign"] or (about and not is_total) or not opens_line:
            rank = Rank.ASIDE
        else:
            rank = Rank.TOTAL if is_total else Rank.LABEL if label["score"] else Rank.ASIDE
        value = value_at(view, start, scale, (label["range"] or "") + _introduction(reply, label.start()))
        if value and (wraps or not label["sign"]) and not _ALONE.match(view, value.end):
            value = None  # The first item of a list, or "Score 10 means..."
        if not (label["score"] or label["foreign"]) and len(words - _TOTAL_WORDS) > bool(label["aspect"]):
            continue
        begin = label.start() - (len(lead) if lead.isascii() else 0)
        if value and value.score is not None:
            if (label["total"] or "overall").casefold() == "overall" or value.has_denominator:
                yield Mention(rank, value.score, (begin, value.end))
        elif value and label["sign"] and (label["score"] or value.has_denominator or rank is Rank.ASIDE):
            yield Mention(rank, None, (begin, value.end))
        elif _NO_SCORE.match(view, start) and label["sign"]:
            yield Mention(rank, None, (begin, start))
        elif label["score"] and label["sign"] in (":", "=") and rank <= Rank.LABEL and not wraps:
            # "Grade: B" may stand beside a score, and an item of the feedback may be about "Score".
            is_item = view[max(0, label.start() - 2) : label.start()] in ("- ", ". ", ") ")
            in_words = label["score"].casefold() != "score" or (is_item and reply.in_feedback(start))
            if _PLACEHOLDER.match(view, start):
                yield Mention(rank, None, (begin, start), is_placeholder=True)
            elif not re.match(r"(?i)pass|fail", view[start : start + 4]):
                yield Mention(Rank.OTHER if in_words else rank, None, (begin, start))


def _introduction(reply: Reply, position: int) -> str:
    """The sentence before a label, which a colon carries over from the line above."""
    above = reply.view[max(0, position - 4) : position]
    return reply.before(position - len(above) + above.index(":\n") if ":\n" in above else position)


def _tags(reply: Reply, scale: Scale) -> Iterator[Mention]:
    for tag in _TAG.finditer(reply.view):
        if _NOT_ITS_OWN.search(reply.before(tag.start()).rpartition(">")[2]):
            continue
        value = value_at(reply.view, tag.end(), scale)
        closing = _CLOSING_TAG.match(reply.view, value.end) if value else None
        score = value.score if value and (closing or not tag["name"]) else None
        end = closing.end() if closing else value.end if value else tag.end()
        if value or tag["name"]:
            yield Mention(Rank.TOTAL if tag["total"] else Rank.LABEL, score, (tag.start(), end))


def _brackets(reply: Reply, scale: Scale) -> Iterator[Mention]:
    for opening in _BRACKETS.finditer(reply.view):
        sentence = reply.before(opening.start())
        value = value_at(reply.view, opening.start(), scale)
        clause = _CLAUSE.split(sentence.rstrip(": "))[-1]
        if not value or _NOT_ITS_OWN.search(clause) or _ANOTHER_NUMBER.search(clause):
            continue
        # [[9]] is a matrix too.
        if _RATES.search(sentence) or (_ALONE.match(reply.view, value.end) and not sentence.endswith((" is ", "= "))):
            yield Mention(Rank.TOTAL, value.score, (opening.start(), value.end))


def _leading(reply: Reply, scale: Scale) -> Iterator[Mention]:
    view = reply.view
    start = skip(_LEADING_WORD, view, 0)
    value = value_at(view, start, scale)
    if not value or (_NUMBERED_LINE.match(view) and _NUMBERED_LINE.search(view, value.end)):
        return
    if _ALONE.match(view, value.end) or (value.has_denominator and view[value.end] in ".,:;!)"):
        yield Mention(Rank.LABEL, value.score, (start, value.end))


def _one_row_table(reply: Reply, scale: Scale) -> Iterator[Mention]:
    for table in _TABLE.finditer(reply.view):
        start = table.start("row")
        for head, cell in zip(table["head"].split("|"), table["row"].split("|"), strict=False):
            if re.match(r"(?i) *+(?:criteri|aspect|categor)", head):
                break
            if re.fullmatch(rf"(?i)(?:{_SCORE})", head.strip()) and (value := value_at(cell.strip(), 0, scale)):
                yield Mention(Rank.ASIDE, value.score, (table.start(), start + len(cell)))
            start += len(cell) + 1


def _prose(reply: Reply, scale: Scale) -> Iterator[Mention]:
    for phrase in _PROSE.finditer(reply.view):
        sentence = reply.before(phrase.end())
        # "The score for not solving it is 0" and "the score would be 3" are no denials.
        clause = _CLAUSE.split(reply.before(phrase.start()))[-1] + _DENIABLE.split(phrase[0])[0]
        if _NOT_ITS_OWN.search(sentence) or _UNREAL.search(clause) or _ANOTHER_NUMBER.search(clause):
            continue
        value = value_at(reply.view, phrase.end(), scale, sentence)
        if value and not _LATER_CONDITION.search(_REASON.split(reply.after(value.end))[0]):
            is_count = value.score is None and re.match(r" (?!or |to )[a-z]", reply.view[value.end : value.end + 5])
            if not is_count:
                yield Mention(Rank.PROSE, value.score, (phrase.start(), value.end))


def _closing_quotation(reply: Reply, scale: Scale) -> Iterator[Mention]:
    """Prompts show the form as "Rating: [[5]]", and judges copy the quotation marks too."""
    quote = _LAST_QUOTE.search(reply.text, max(0, len(reply.text) - 40))
    if quote and reply.view[quote.start()] == HIDDEN:
        sentence = reply.before(quote.start())
        value = value_at(plain(quote[1]), quote[1].index("["), scale)
        if value and _RATES.search(sentence) and not _NOT_ITS_OWN.search(sentence):
            yield Mention(Rank.LABEL, value.score, quote.span())
