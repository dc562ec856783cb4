"""A plain install, with none of the extras or development tools, runs the command outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environment import OUTSIDE
from tests.support.vendor import Vendor

pytestmark = pytest.mark.real

ROOT = Path(__file__).parents[2]
LOOP = """
[generator]
model = "openai:gpt-4o-mini"

[evaluator]
model = "anthropic:claude-sonnet-4-20250514"
"""


def uv(*args):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *args], env=OUTSIDE, check=True, timeout=900)


def wheel(folder):
    uv("build", "--out-dir", folder, ROOT)  # By way of the source distribution, so that is tried too.
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists():
        pytest.skip("This copy is not a git repository.")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_runs_a_loop(source, tmp_path):
    venv = tmp_path / "venv"
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv / "bin/python", "-c", ROOT / "requirements-dev.txt", source(tmp_path))
    (tmp_path / "loop.toml").write_text(LOOP)

    with Vendor(["Dull.", "SCORE: 4\nFEEDBACK: Livelier.", "Lively!", "SCORE: 9\nFEEDBACK: Good."]) as vendor:
        done = subprocess.run(
            [venv / "bin/pyagent", "run", "loop.toml", "Write a tagline.", "--json"],
            cwd=tmp_path,
            env={**os.environ, **vendor.env},
            capture_output=True,
            text=True,
            timeout=180,
        )

    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert (result["output"], result["score"], len(result["rounds"])) == ("Lively!", 9, 2)
    assert result["cost_estimate"] > 0
    assert len(list(venv.glob("lib/*/site-packages/pyagent_*/py.typed"))) == 2
