"""Run a command in a network of its own that has only loopback.

    python -m tests.support.sealed pytest -m "real and restate"

restate-server asks GitHub for its newest release at every start, and no setting stops it. Sealed in, it cannot.
Where the system gives no network namespaces, as on macOS, the command runs as it is.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys

_UNSHARE = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


def possible():
    return bool(shutil.which("unshare")) and subprocess.run([*_UNSHARE, "true"], capture_output=True).returncode == 0


def inside():
    return [name for _, name in socket.if_nameindex()] == ["lo"]


def require():
    if not inside() and possible():
        raise RuntimeError("This server would call out. Put `python -m tests.support.sealed` before the command.")


def main(command):
    if command[0] == "--inside":
        with socket.socket() as probe:
            fcntl.ioctl(probe, _SIOCSIFFLAGS, struct.pack("16sh22x", b"lo", _IFF_UP))
        command = command[1:]
    elif possible():
        command = [*_UNSHARE, sys.executable, __file__, "--inside", *command]
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(sys.argv[1:])
