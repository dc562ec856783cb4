"""`pyagent lift` on IFEval's prompts, with SmolLM2-360M behind llama-server. docs/lift.md has the method.

python -m benchmarks.real_lift ifeval.jsonl --db lift.db > lift.json
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

LOOPS = Path(__file__).with_name("loops")
SLOTS = 8
PROMPTS = 60
"""The shortest of those that can be checked, so that one slow core is enough."""


def pattern(kind: str, settings: dict[str, Any]) -> str | None:
    """The instruction as a lookahead from the start of the answer, so that several can be joined."""
    match kind:
        case "no_comma":
            return r"(?![\s\S]*,)"
        case "english_lowercase":
            return r"(?=[^A-Z]*\Z)(?=[\s\S]*[a-z])"
        case "english_capital":
            return r"(?=[^a-z]*\Z)(?=[\s\S]*[A-Z])"
        case "title":
            return times(r"<<[^\n<>]*\w[^\n<>]*>>", 1)
        case "quotation":
            return r'(?=\s*"[\s\S]*"\s*\Z)'
        case "end_checker":
            return rf'(?=[\s\S]*(?i:{re.escape(settings["end_phrase"].strip())})"?\s*\Z)'
        case "postscript":
            return times("(?i:" + re.escape(settings["postscript_marker"]).replace(r"\.", r"\.\s?") + ")", 1)
        case "number_placeholders":
            return times(r"\[[^\]\n]*\]", settings["num_placeholders"])
        case "number_highlighted_sections":
            return times(r"\*++[^\n*]*[^\s*][^\n*]*\*++", settings["num_highlights"])
        case "number_bullet_lists":
            bullet, count = r"(?m:^)[ \t]*(?:\*[^*]|-)", settings["num_bullets"]
            return f"{times(bullet, count)}(?!{times(bullet, count + 1)})"
        case "frequency":
            enough = times(f"(?i:{re.escape(settings['keyword'].strip())})", settings["frequency"])
            return enough if settings["relation"] == "at least" else f"(?!{enough})"
    return None


def times(what: str, count: int) -> str:
    return rf"(?=(?>[\s\S]*?{what}){{{count}}})"


def fields(instructions: Sequence[tuple[str, dict[str, Any]]]) -> dict[str, Any] | None:
    """The settings of the checks, by the kind of instruction. None if one of them has no check here."""
    found: dict[str, Any] = {}
    for kind, settings in instructions:
        if kind in ("existence", "forbidden_words"):
            found[kind] = found.get(kind, []) + settings["keywords" if kind == "existence" else kind]
        elif kind == "number_words" and settings["relation"] == "less than":
            found[kind] = min(settings["num_words"] - 1, found.get(kind, sys.maxsize))
        elif lookahead := pattern(kind, settings):
            found[kind] = found.get(kind, r"\A") + lookahead
        else:
            return None
    return found


def task(prompt: dict[str, Any]) -> dict[str, Any] | None:
    """The row for a prompt with two or more instructions, all of which can be checked."""
    kinds = [name.partition(":")[2] for name in prompt["instruction_id_list"]]
    instructions = list(zip(kinds, prompt["kwargs"], strict=True))
    seen, every = fields(instructions[:-1]), fields(instructions)
    if not seen or not every:
        return None
    row = {"id": prompt["key"], "task": prompt["prompt"], **seen}
    row |= {f"all_{kind}": value for kind, value in every.items() if not isinstance(value, str)}
    return row | {"all_patterns": "".join(value for value in every.values() if isinstance(value, str))}


def arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--db", required=True, help="the store; the same one again resumes")
    parser.add_argument("--threads", type=int, default=1, help="for the llama-server that this starts")
    parser.add_argument("--url", help="a llama-server that is running already, such as http://127.0.0.1:8080")
    return parser.parse_args()


def pyagent(given: argparse.Namespace, *words: object) -> int:
    """Run the command against the model. The JSON goes to stdout, and the summary to stderr."""
    with ExitStack() as stack:
        if not (url := given.url):
            from tests.support.servers import llama_server

            flags = "-t", given.threads, "-np", SLOTS, "-c", 2048 * SLOTS
            url = stack.enter_context(llama_server("smollm2-360m", *flags)).url
        command = [sys.executable, "-m", "pyagent_patterns.cli", *words, "--db", given.db, "--concurrency", SLOTS]
        environment = os.environ | {"OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": "none"}
        return subprocess.run([*map(str, command), "--json"], env=environment, check=False).returncode


def main() -> int:
    given = arguments(__doc__)
    with given.data.open(encoding="utf-8") as lines, tempfile.TemporaryDirectory() as folder:
        tasks = Path(folder, "tasks.json")
        rows = [row for line in lines if (row := task(json.loads(line)))]
        tasks.write_text(json.dumps(sorted(rows, key=lambda row: len(row["task"]))[:PROMPTS]))
        referee = LOOPS / "ifeval_referee.toml"
        return pyagent(given, "lift", LOOPS / "ifeval.toml", tasks, "--referee", referee, "--name", "lift/ifeval")


if __name__ == "__main__":
    sys.exit(main())
