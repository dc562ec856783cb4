"""The guard in conftest.py. These raise the audit event that a look-up would, so nothing is sent even if it fails."""

import subprocess
import sys

import pytest

LOOK_UP = ("socket.getaddrinfo", "vendor.invalid", 443, 0, 0, 0)


def test_a_test_cannot_look_up_another_host():
    with pytest.raises(ConnectionRefusedError, match="loopback"):
        sys.audit(*LOOK_UP)


def test_nor_can_a_python_that_it_starts():
    done = subprocess.run([sys.executable, "-c", f"import sys; sys.audit{LOOK_UP}"], capture_output=True, text=True)
    assert "Tests stay on loopback" in done.stderr
