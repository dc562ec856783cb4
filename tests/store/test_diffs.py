"""The word diff that `show` and the report share."""

import difflib

from hypothesis import given, settings
from hypothesis import strategies as st

from pyagent_patterns.report.diffs import word_diff

seeded = settings(derandomize=True, deadline=None, max_examples=150)
texts = st.text() | st.text("ab \n,語\u0301")
words = st.lists(st.sampled_from("abcd"), max_size=30)


def marked(old, new):
    forms = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}
    return "".join(forms[piece.kind].format(piece.text) for piece in word_diff(old, new))


def sides(pieces):
    return tuple("".join(piece.text for piece in pieces if piece.kind != other) for other in ("added", "removed"))


def test_changes_are_whole_words():
    assert marked("Boil water with the sun.", "Brew tea with the sun!") == (
        "[-Boil water-]{+Brew tea+} with the sun[-.-]{+!+}"
    )
    assert marked("one two", "one\ntwo three") == "one[- -]{+\n+}two{+ three+}"
    assert marked("太陽で沸かす", "太陽で温める") == "太陽で[-沸かす-]{+温める+}"
    assert word_diff("", "") == []


@seeded
@given(texts, texts)
def test_the_pieces_give_back_both_texts(old, new):
    assert sides(word_diff(old, new)) == (old, new)


@seeded
@given(words, words)
def test_it_keeps_at_least_as_many_words_as_difflib(old, new):
    kept = "".join(piece.text for piece in word_diff(" ".join(old), " ".join(new)) if piece.kind == "same")
    blocks = difflib.SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    assert len(kept.replace(" ", "")) >= sum(block.size for block in blocks)


def test_a_text_too_long_to_match_by_word_still_shows_its_small_changes():
    old = "".join(f"This is line {number} of many.\n" for number in range(3000))
    new = old.replace("line 1 ", "line one ").replace("line 2998 ", "row 2998 ")
    pieces = word_diff(old, new)
    assert [piece.text.strip() for piece in pieces if piece.kind != "same"] == ["1", "one", "line", "row"]
    assert sides(pieces) == (old, new)


def test_runaway_repetition_is_compared_coarsely():
    old, new = "a b " * 20_000, "b b a c " * 10_000
    assert sides(word_diff(old, new)) == (old, new)
