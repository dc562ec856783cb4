"""Whole runs, traced and stored, leave no task, socket, thread or open span behind, and print nothing."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults.models import ADAPTERS, answer
from tests.support.vendor import STALL, Vendor

SDKS, LITELLM = ADAPTERS[:3], ADAPTERS[3:]


def stalling(request):
    return STALL if "stall" in request.prompt and "Draft 3" in request.prompt else answer(request)


def check(what, count, adapters, folder):
    with Vendor(stalling) as vendor:
        arguments = [what, str(count), vendor.url, folder / "runs.db", *adapters]
        command = [sys.executable, "-W", "default::ResourceWarning", "-m", "tests.faults.leaks", *arguments]
        done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=900)
    assert not done.stdout + done.stderr, done.stdout + done.stderr
    assert done.returncode == 0
    return vendor


def sizes(short, full):
    soak = [pytest.param(full, each, marks=pytest.mark.soak, id=f"{full}-{each[0]}") for each in (SDKS, LITELLM)]
    return pytest.mark.parametrize(("count", "adapters"), [pytest.param(short, SDKS, id=str(short)), *soak])


@sizes(6, 200)
def test_successive_event_loops_leak_nothing_and_repeat_no_call(count, adapters, tmp_path):
    vendor = check("loops", count, adapters, tmp_path)
    assert len(vendor.requests) == 6 * count * len(adapters)


@sizes(60, 1000)
def test_cancelled_runs_leak_nothing(count, adapters, tmp_path):
    vendor = check("cancels", count, adapters, tmp_path)
    assert len(vendor.requests) > count
