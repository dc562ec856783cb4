"""Keeps a test process on loopback, so that no test can reach a vendor or spend money.

conftest.py imports this file and puts its folder on PYTHONPATH, where every child Python finds it by its name.
"""

import os
import sys

# Where each audit event names the other end.
_HOST_OF = {
    "socket.getaddrinfo": lambda args: args[0],
    "socket.gethostbyname": lambda args: args[0],
    "socket.connect": lambda args: args[1][0] if isinstance(args[1], tuple) else None,
}
_MODEL_HUB = (".huggingface.co", ".hf.co")


def _refuse_other_hosts(event, args):
    if event not in _HOST_OF:
        return
    host = _HOST_OF[event](args)
    host = host.decode() if isinstance(host, bytes) else host
    if host in (None, "", "localhost", "::1") or (host.startswith("127.") and host.replace(".", "").isdigit()):
        return
    # A download connects to the address that the hub's name resolved to.
    if os.environ.get("TESTS_MAY_DOWNLOAD_MODELS") and (event == "socket.connect" or f".{host}".endswith(_MODEL_HUB)):
        return
    raise ConnectionRefusedError(f"Tests stay on loopback, and this one tried to reach {host}.")


sys.addaudithook(_refuse_other_hosts)
