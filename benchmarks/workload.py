"""The one job that every contestant does. Both environments import this, so it needs only the standard library."""

import re

MODELS = {"openai": "gpt-6-luna", "anthropic": "claude-haiku-5-5"}
KEY = "not-a-key"
WRITER = "You write release notes."
EDITOR = "You grade release notes from 1 to 10. Answer as SCORE: X\nFEEDBACK: <what to fix>"
THRESHOLD = 8
ROUNDS = 3
DRAFT_BYTES = 1024

_PROSE = "Exports now keep their column order, and the importer names the line of a row that it cannot read. "


def prose(size):
    return (_PROSE * (size // len(_PROSE) + 1))[: size - 1] + "."


def task(ticket, size=200):
    return f"Write the notes for ticket-{ticket}. {prose(size)}"


def draft(ticket, number, size=DRAFT_BYTES):
    title = f"Notes on {ticket}, version-{number}. "
    return title + prose(size - len(title))


def verdict(number, rounds=ROUNDS):
    """The score and feedback for a draft. Only the last round's passes."""
    return 9 if number >= rounds else 5, f"Name the affected users, and say what they must do (remark-{number})."


def judging(task, draft):
    return f"Task:\n{task}\n\nDraft:\n{draft}"


def revising(feedback):
    return f"Rewrite it.\n\n{feedback}"


def read(reply):
    score, feedback = re.match(r"SCORE: (\d+)\nFEEDBACK: (.*)", reply, re.S).groups()
    return int(score), feedback


async def by_hand(ask, task, rounds=ROUNDS, history="full"):
    """The loop as people write it themselves, on `await ask(system, messages)`."""
    messages = [{"role": "user", "content": task}]
    for _ in range(rounds):
        text = await ask(WRITER, messages)
        score, feedback = read(await ask(EDITOR, [{"role": "user", "content": judging(task, text)}]))
        if score >= THRESHOLD:
            break
        turns = [{"role": "assistant", "content": text}, {"role": "user", "content": revising(feedback)}]
        messages = (messages if history == "full" else messages[:1]) + turns
    return text
