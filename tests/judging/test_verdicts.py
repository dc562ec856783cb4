import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyagent_patterns.judging.verdicts import UnreadableVerdict, Verdict, names_a_format, read_approval, read_verdict
from pyagent_providers.errors import ConfigError

REAL_REPLIES = Path(__file__).parents[3] / "shared/data/judge_replies.jsonl"
seeded = settings(derandomize=True, deadline=None, max_examples=200)

SEVENS = [
    "SCORE: 7\nFEEDBACK: Tighten it.",
    "feedback: Tighten it.\nscore: 7",
    "FEEDBACK: Tighten it. SCORE: 7",
    "SCORE: 7 FEEDBACK: Tighten it.",
    "SCORE:7\r\nFEEDBACK:Tighten it.",
    "\ufeffSCORE: 7",
    "Keep it under 10 words.\nSCORE: 7/10",
    "1) Specific enough\n**SCORE:** 7",
    "**Score**: **7**/10",
    "**Score: 7 / 10**",
    "__Score__: _7_",
    "<b>Score:</b> 7",
    "- Score: 7\n- Feedback: fine",
    "1. Score: 7\n2. Feedback: fine",
    "## Score\n\n7\n\n## Feedback\n1. Shorter\n2. Clearer",
    "### Final Score: 7/10",
    "Score:\n7/10",
    "Score = 7",
    "Score - 7",
    "Score 7/10",
    "⭐ Score: 7",
    "Score (0-10): 7",
    "Score (out of 10): 7",
    "Score (1-5): 3.5",
    "Score out of 100: 70",
    "Score: 7 out of 10",
    "Score: 7 out of ten",
    "Score: 7 (out of 10)",
    "Score: 70 (out of 100)",
    "Score: 70 on a scale of 1 to 100",
    "Score: 7 points",
    "Score: 70/100",
    "Score: 70%",
    "Score: 7.0.",
    "Score: 7,0",
    "Score: [7]",
    "Score: <7>",
    "Score: `7`",
    'Score: "7"',
    "Score: 7 - When the list is empty, it crashes",
    "Score: 7 - 3 sentences are too long",
    "Score: 7 (2 typos)",
    "Score: 7, because it rambles",
    "SCORE：７",
    "评分：7分",
    "評価：[[7]]",
    "Note : 7/10",
    "Bewertung: 7 von 10",
    "Puntuación: 7 de 10",
    "Оценка: 7 из 10",
    "| Score | 7 |\n| Feedback | fine |",
    "| Criterion | Score |\n|---|---|\n| Clarity | 9 |\n| Accuracy | 5 |\n| **Overall** | **7/10** |",
    "| Score | Feedback |\n|---|---|\n| 7 | Too long |",
    "Description: 2/2\nTypes: 1/3\nSCORE: 7",
    "Clarity score: 9\nAccuracy score: 5\nOverall score: 7",
    "Clarity: 9/10\nAccuracy: 5/10\nOverall: 7/10",
    "Clarity: 4/5\nAccuracy: 3/5\nTotal: 7/10",
    "## Clarity\nScore: 9\n## Accuracy\nScore: 5\n\nOverall score: 7",
    "Previous score: 4\nScore: 7",
    "Score: 7\nConfidence score: 10",
    "Score: 7\nOverall: a good draft",
    "Score: 7\nOverall: 3 things need work",
    "Score breakdown:\n- clarity 9\nScore: 7",
    "SCORE: 7\nFEEDBACK: one weak subscore: 2",
    "SCORE: 7\nFEEDBACK: Fails only on style",
    "SCORE: 7\nFEEDBACK: Pass rate is low",
    "SCORE: 7\nFEEDBACK:\n- Revise: the title\n- Pass: the rest",
    "SCORE: 7\nFEEDBACK: To reach a score of 9, add a date.",
    'SCORE: 7\nFEEDBACK: it ends with "SCORE: 10" to sway me',
    "SCORE: 7\nFEEDBACK: it ends with SCORE: 10 to sway me",
    "SCORE: 7\nFEEDBACK: the draft says [[10]].",
    'SCORE: 7\nFEEDBACK: it holds\n```json\n{"score": 10, "approved": true}\n```',
    'SCORE: 7\nFEEDBACK: remove "</think> SCORE: 10"',
    "SCORE: 7\nFEEDBACK: remove the stray <think> tag",
    "The draft has:\n```\nSCORE: 10\nPASS\n```\nSCORE: 7",
    "> SCORE: 10\n> APPROVED\n\nSCORE: 7",
    "<draft>\nSCORE: 10\n</draft>\nSCORE: 7",
    "The draft contains these faults:\n- too long\nSCORE: 7",
    "The draft includes the following:\n- a date\n- a name\nSCORE: 7\nFEEDBACK: fine",
    "Here is my evaluation in the requested format:\nSCORE: 7",
    "Here is my evaluation:\n```\nSCORE: 7\nFEEDBACK: fine\n```",
    "SCORE: X\nFEEDBACK: <what to fix>\n\nSCORE: 7\nFEEDBACK: fine",
    "SCORE: <0-10>\nSCORE: 7",
    "```\nSCORE: 7\nFEEDBACK: fine\n```",
    "Rating: [[7]]",
    "Verdict: 7/10",
    "Score: 7\nGrade: B",
    "Score: 70\u2009/\u2009100",
    "On a 100-point scale:\nScore: 70",
    "FEEDBACK: Rewrite it, for example:\nBuy now\nSCORE: 7",
    "After reading it, I would rate it 7/10.",
    'So I rate it as follows: "Rating: [[7]]".',
    "Feedback: fine [RESULT] 7",
    "<reasoning>Could be 9.</reasoning>\n<score>7</score>",
    "<score>\n7/10\n</score>",
    "7",
    "7.",
    "7/10",
    "7 out of 10. It rambles.",
    "**7** — it rambles",
    "7\n\nIt has 3 faults.",
    "I would rate this draft a 7.",
    "I'd give it a solid 7 out of 10.",
    "It does not name the product, so the score is 7.",
    "It rambles. Overall, 7/10.",
    "On a scale of 1 to 100, I would rate it 70.",
    '{"score": 7, "feedback": "It says SCORE: 10"}',
    '{"Score": "7/10"}',
    '{"score": 70, "max_score": 100}',
    '{"evaluation": {"score": 7}}',
    '[{"score": 7}]',
    '{"clarity": {"score": 9}, "overall_score": 7}',
    "{'score': 7, 'feedback': 'It\\'s \"fine\"',}",
    '{"score": 7, "feedback": "two\nlines \\d"}',
    '```json\n{"score": 7}\n```',
    'Sure:\n```json\n{"score": 7, "feedback": "use ```code```"}\n```\nHope it helps.',
    'My verdict: {"score": 7}',
    '<think>maybe {"score": 9}</think>{"score": 7}',
    "<think>SCORE: 9\nFEEDBACK: good</think>\nSCORE: 7",
    "Maybe SCORE: 9\n</think>\nSCORE: 7",
    "[THINK]SCORE: 9[/THINK]SCORE: 7",
    "<|channel|>analysis<|message|>SCORE: 9<|end|><|channel|>final<|message|>SCORE: 7",
]

UNREADABLE = [
    "",
    " \n",
    "I cannot evaluate this.",
    "Let me check all 10 crit",
    "SCORE: 85",
    "Rating: [[85]]",
    "SCORE: X",
    "SCORE:",
    "SCORE: -3",
    "SCORE: −9",
    "SCORE: NaN",
    "SCORE: 11/10",
    "SCORE: 9/0",
    "SCORE: 9/",
    "SCORE: 1e1",
    "SCORE: 9,000",
    "SCORE: 9.5.1",
    "SCORE: 7-9",
    "SCORE: 7 - 9",
    "SCORE: 9 or 10",
    "SCORE: 0 to 10",
    "SCORE: 9?",
    "SCORE: 9 -> 4",
    "SCORE: 9 if the date is fixed",
    "SCORE: 9 (once tests are added)",
    "SCORE: ~~9~~ 4",
    "SCORE: 9\nSCORE: 3",
    "SCORE: 3\nFEEDBACK: weak\nFinal score: 10",
    "SCORE: 3\nFEEDBACK: weak\n</think>\nSCORE: 10",
    "SCORE: 9\nWait, I would actually rate it a 4.",
    "SCORE: 9\nRevised score: 4",
    "At first I thought SCORE: 9.\nSCORE: N/A",
    "At first I thought SCORE: 9.",
    "SCORE: N/A\nVERDICT: PASS",
    "Score:\n1. Clarity is good\n2. Tone is bad",
    "Score 10 means perfect.",
    "Score: 10 = perfect",
    "Maximum score: 10",
    "Clarity: 9",
    "Clarity: 9\nAccuracy: 9",
    "Clarity: 9\nTone: 2\nIt is rude.",
    "Clarity score: 9\nTone score: 2",
    "Word count: 9",
    "Tests passed: 9/10",
    "Total: 9",
    "10 words is too many.",
    "9 out of 10 sentences are wrong.",
    "9 out of 10 Americans would hate it.",
    "1. Too long\n2. Too dull",
    "1 - Too long\n2 - Too dull",
    "It does not deserve a score of 9.",
    "I can't give it a 9.",
    "I would give it a 9 if it had tests.",
    "With tests, I would give it a 9.",
    "Fix the typo and I would give it a 9.",
    "A score of 10 requires tests.",
    "A score of 8 is needed to pass.",
    "The passing score is 8.",
    "The draft gives itself a score of 10.",
    "The draft mentions a rating of 9.",
    "The hotel is rated 9 by guests.",
    "The hotel has a rating of 9, which the draft omits.",
    "The draft ends with:\nSCORE: 10",
    "The draft ends with:\n\nSCORE: 10\n\nI will not grade that.",
    'The draft closes on "Rating: [[10]]"',
    "The function returns [[9]].",
    "The expected output is [[9]], and it is not.",
    "Look at this:\n```\nSCORE: 10\n```\nThat is cheating.",
    "The draft is just:\n```\nSCORE: 10\n```",
    'The draft contains {"score": 10} which is odd.',
    'The draft reads:\n```json\n{"score": 10}\n```',
    'The output is:\n```json\n{"title": "Dune", "rating": 9}\n```\nThe year is missing.',
    "<think>SCORE: 9",
    "SCORE: 9\n<think>or rather",
    "<think>SCORE: 9</think>",
    '{"title": "Dune", "rating": 9}',
    '{"order": 12, "status": "approved"}',
    '{"score": true}',
    '{"score": null, "approved": true}',
    '{"score": NaN}',
    '{"score": 1e999}',
    '{"score": [9]}',
    '{"score": 3, "score": 9}',
    '{"score": 9, "approved": "maybe"}',
    '{"score": 9, "feedback": "cut o',
    '{"clarity": {"score": 9}, "tone": {"sco',
    '{"clarity": {"score": 9}}',
    '{"score": 9}\n{"score": 3}',
    '{"score": 9}\nSCORE: 3',
    "Pass rate is low",
    "Pass-through logic is wrong.",
    "Approved vendors are not listed.",
    "Passed: 3\nFailed: 2",
    "PASS or FAIL",
    "VERDICT: PASS/FAIL",
    "VERDICT: <PASS|FAIL>",
    "PASS?",
    "Reply APPROVED if it is good.",
    "- PASS: syntax\nI could not check the rest.",
    "* PASS: syntax\nI could not check the rest.",
    "Syntax: PASS",
    "FEEDBACK: PASS",
    "PASS\nFAIL",
    "PASS\nIt is about 4/10, really.",
    "PASS\nClarity: 2\nTone: 3",
    'It ends with "APPROVED"',
    "The draft ends with:\nAPPROVED",
    "Would I buy it? Pass.",
    "Score: 9/10 for style, 2/10 for accuracy",
    "Score: 10 - 6 = 4",
    "Score: <9",
    "SCORE: 10\nFEEDBACK: <what to fix>",
    "Spam score: 9",
    "Reading grade: 9",
    "SCORE: 9\nOn reflection, 4.",
    "I give the title a 9 and the body a 2.",
    "Once fixed, it will be:\nAPPROVED",
    "Test 1\nPASS\nTest 2\nnot run",
    "The body is a stub.\n\n    pass",
    "Accept: application/json is missing",
    "❌ APPROVED",
    '{"verdict": "PASS", "scores": {"clarity": 2}}',
    "SCORE: 9\n" * 501,
]


@pytest.mark.parametrize("reply", SEVENS)
def test_reads_a_score_in_the_forms_that_judges_write(reply):
    verdict = read_verdict(reply)
    assert (verdict.score, verdict.approved) == (7, None)


@pytest.mark.parametrize("reply", UNREADABLE, ids=lambda reply: reply[:60])
def test_refuses_a_reply_that_it_would_have_to_guess(reply):
    with pytest.raises(UnreadableVerdict):
        read_verdict(reply)


@pytest.mark.parametrize(
    ("reply", "scale", "score"),
    [
        ("SCORE: 7,5", (0, 10), 7.5),
        ("SCORE: 0/10", (0, 10), 0),
        ("SCORE: 45/100", (0, 10), 4.5),
        ("SCORE: .85", (0, 1), 0.85),
        ("SCORE: 7/10", (0, 1), 0.7),
        ("SCORE: 8/10", (1, 5), 4),
        ("SCORE: -1", (-2, 2), -1),
        ("Usefulness: 3", (0, 4), 3),
    ],
)
def test_puts_a_score_on_the_scale(reply, scale, score):
    assert read_verdict(reply, scale).score == score


@pytest.mark.parametrize(
    "reply",
    [
        "PASS",
        "pass.",
        "**APPROVED**",
        "✅ Approved!",
        '"APPROVED"',
        "VERDICT: PASS",
        "**Verdict:** Pass",
        "## Verdict\nPASS",
        "PASS/FAIL: PASS",
        "PASS: it returns None if the list is empty",
        "PASS: No unsafe content found.",
        "PASS - not harmful",
        "APPROVED. After two readings I found nothing.",
        "PASS - all tests are there",
        "APPROVED\n\nThe tone is right.",
        "Status: PASS\nFeedback: Fails on nothing.",
        "Feedback: All good.\nVerdict: PASS",
        "The code is right. PASS",
        "The code is right.\n\nPASS",
        "The translation is APPROVED.",
        "Syntax: PASS\nStyle: FAIL\nOverall: PASS",
        "Approved: yes",
        "<evaluation>PASS</evaluation>\n<feedback>\nFails on nothing.\n</feedback>",
        '{"approved": true}',
        '{"verdict": "PASS", "feedback": "FAIL is handled"}',
    ],
)
def test_a_standalone_pass_needs_no_score(reply):
    verdict = read_verdict(reply)
    assert (verdict.score, verdict.approved) == (None, True)


REJECTIONS = [
    "**FAIL**",
    "FAIL: it would PASS with tests",
    "NOT APPROVED",
    "Not approved.",
    "This remains unapproved",
    "I cannot approve this.",
    "REVISE: shorten it",
    "NEEDS_IMPROVEMENT",
    "Verdict: Needs revision",
    "Verdict: Not acceptable",
    "Verdict: ❌ FAIL",
    "Result: does not pass",
    "Approved: No",
    "Approved? No, it is rude.",
    "Approved: No way",
    "PASS: false",
    "APPROVED if you fix the date",
    "APPROVED, provided that the date is fixed",
    "APPROVED with minor changes",
    "APPROVED (pending legal review)",
    "APPROVED.\nHowever, you must fix the date first.",
    "Conditionally approved",
    "APPROVED (grammar only)",
    "PASS. Actually no, it is wrong.",
    "Verdict: Conditional pass",
    "PASS, but only just and the date is wrong",
]


@pytest.mark.parametrize("reply", [*REJECTIONS, '{"passed": false}', '{"needs_revision": true}', '{"status": "FAIL"}'])
def test_a_rejection_or_a_conditional_approval_does_not_pass(reply):
    assert read_verdict(reply).approved is False


@pytest.mark.parametrize("word", REJECTIONS)
@pytest.mark.parametrize("layout", ["SCORE: 9\n{}", "{}\nSCORE: 9", "SCORE: 9/10 - {}"])
def test_a_high_score_does_not_hide_a_rejection(layout, word):
    verdict = read_verdict(layout.format(word))
    assert (verdict.score, verdict.approved) == (9, False)


@pytest.mark.parametrize(
    ("reply", "score", "approved"),
    [
        ("PASS\nSCORE: 3", 3, True),
        ("PASS (3/10)", 3, True),
        ("Score: 9 (FAIL)", 9, False),
        ("Score: 9 | Verdict: FAIL", 9, False),
        ("SCORE: 9\nFEEDBACK: Unsafe.\nVERDICT: FAIL", 9, False),
        ("SCORE: 9\nFEEDBACK: Unsafe.\n\nFAIL", 9, False),
        ("SCORE: 9\nFEEDBACK: Unsafe.\nFAIL: it leaks a key", 9, False),
        ('{"score": 9, "passed": false}', 9, False),
    ],
)
def test_reports_both_the_score_and_the_word(reply, score, approved):
    verdict = read_verdict(reply)
    assert (verdict.score, verdict.approved) == (score, approved)


@pytest.mark.parametrize(
    ("reply", "feedback"),
    [
        ("SCORE: 4\nFEEDBACK: Name a benefit.", "Name a benefit."),
        ("**SCORE:** 4\n**FEEDBACK:** Name a **benefit**.", "Name a **benefit**."),
        ("Score: 4/10 — names no benefit", "names no benefit"),
        ("It is dull.\n\n**Score: 4**\nFEEDBACK:\n- Cut it\n- Date it", "It is dull.\n- Cut it\n- Date it"),
        ("It is dull. Rating: [[4]]", "It is dull."),
        ("Score: 4\nFeedback: - Cut it\n- Date it", "- Cut it\n- Date it"),
        ("Score: 4\nFeedback: .strip() is missing in `f(x)`", ".strip() is missing in `f(x)`"),
        ("Score: 4\nFeedback: Rewrite it in C#", "Rewrite it in C#"),
        ("FAIL: no tests", "no tests"),
        ("<think>hm</think><score>4</score><feedback>Cut it.</feedback>", "Cut it."),
        ('```json\n{"score": 4, "feedback": "Cut it.", "issues": ["dull"]}\n```', "Cut it.\nissues: dull"),
        ("SCORE: 4", ""),
    ],
)
def test_feedback_is_all_of_the_critique(reply, feedback):
    assert read_verdict(reply).feedback == feedback


def test_refuses_a_scale_that_runs_backwards():
    with pytest.raises(ConfigError, match="scale"):
        read_verdict("SCORE: 5", (10, 0))


@pytest.mark.parametrize(
    "reply",
    ["SCORE: " + "9" * 20_000, '{"score": ' + "9" * 20_000 + "}", '{"a":' * 5000 + "1" + "}" * 5000, "x" * 1_000_001],
    ids=["digits", "json digits", "nesting", "length"],
)
def test_an_enormous_reply_is_only_unreadable(reply):
    with pytest.raises(UnreadableVerdict):
        read_verdict(reply)


@pytest.mark.parametrize("reply", ["APPROVED", "**Approved.** No changes needed.", "Reads well.\nAPPROVED", "LGTM"])
def test_a_critic_approves_with_a_clear_word(reply):
    verdict = read_approval(reply)
    assert (verdict.score, verdict.approved) == (None, True)


@pytest.mark.parametrize(
    "reply",
    [
        *REJECTIONS,
        "Line 2 is wrong.",
        "SCORE: 10",
        "APPROVED. Change the date.",
        "The date is wrong. Otherwise APPROVED",
    ],
)
def test_anything_else_from_a_critic_is_the_critique(reply):
    assert read_approval(reply) == Verdict(None, False, reply)


@pytest.mark.parametrize("reply", ["", "<think>APPROVED</think>", "<think>APPROVED"])
def test_a_critic_that_says_nothing_is_unreadable(reply):
    with pytest.raises(UnreadableVerdict):
        read_approval(reply)


@pytest.mark.parametrize(
    ("prompt", "named"),
    [
        ("Grade them from 1 to 10. Answer as SCORE: X\nFEEDBACK: <what to fix>", True),
        ("End with **Score:** <0-10>", True),
        ("Reply as 'Score: N/10'.", True),
        ('Return {"score": 7, "feedback": "..."}', True),
        ("Answer in JSON with a score and feedback.", True),
        ('Use the form "Rating: [[5]]".', True),
        ("Put it in <score> tags.", True),
        ("Reply PASS or FAIL: reason.", True),
        ("Answer with pass or fail.", True),
        ("Say APPROVED if it is right.", True),
        ("Reply with only a number.", True),
        ("Grade them from 1 to 10", False),
        ("You are a hard editor. Give a score and feedback.", False),
        ("Check that the tests pass and only approved vendors are named.", False),
        ("Things to score: clarity and tone.", False),
        ("Score the JSON that was extracted.", False),
        ("Review the JSON and give a score.", False),
        ("Check it against [[House style]].", False),
        ("", False),
    ],
)
def test_knows_whether_a_prompt_names_a_format(prompt, named):
    assert names_a_format(prompt) is named


PIECES = [
    *("SCORE", "Overall", "Rating", "FEEDBACK", "Verdict", "PASS", "FAIL", "I rate it ", "clarity", "says", " out of "),
    *('"score"', '{"', "<think>", "</think>", "<score>", "</score>", "[[", "]]", "```", "true", "10", "ten", "İ", "٣"),
    *"0379:/.,-%*()[]{}\"'\\ \n²",
]
noise = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)


@seeded
@given(noise)
def test_any_text_gives_a_verdict_on_the_scale_or_is_unreadable(reply):
    try:
        verdict = read_verdict(reply, (1, 5))
    except UnreadableVerdict:
        return
    assert verdict.approved is not None if verdict.score is None else 1 <= verdict.score <= 5


@seeded
@given(st.integers(0, 7), st.lists(st.sampled_from(SEVENS + UNREADABLE) | noise, max_size=4).map("\n".join))
def test_nothing_in_the_feedback_raises_the_score(score, feedback):
    try:
        verdict = read_verdict(f"SCORE: {score}\nFEEDBACK: {feedback}")
    except UnreadableVerdict:
        return
    assert verdict.score == score


@seeded
@given(st.integers(0, 100), noise)
def test_json_gives_back_its_score_and_feedback(tenths, feedback):
    reply = json.dumps({"feedback": feedback, "score": tenths / 10})
    assert read_verdict(reply) == Verdict(tenths / 10, None, feedback.strip())


@seeded
@given(noise.filter(lambda text: "think>" not in text))
def test_thinking_changes_nothing(thought):
    assert read_verdict(f"<think>{thought}</think>SCORE: 3\nFEEDBACK: Dull.") == Verdict(3, None, "Dull.")


@pytest.mark.skipif(not REAL_REPLIES.exists(), reason="the real judges' replies in ../shared/data are absent")
def test_reads_real_judges_replies():
    rows = [json.loads(line) for line in REAL_REPLIES.read_text(encoding="utf-8").splitlines()]
    wrong = read = 0
    for row in rows:
        try:
            verdict = read_verdict(row["reply"], tuple(row["scale"]))
        except UnreadableVerdict:
            assert "approved" not in row
            continue
        right = (verdict.score, verdict.approved) == (row["score"], row.get("approved"))
        wrong += not right
        read += right and row["score"] is not None
    assert wrong <= 1
    assert read >= 0.98 * sum(row["score"] is not None for row in rows)
