"""A real Restate server, and `pyagent serve` behind it, as processes on 127.0.0.1 that a test can kill and restart."""

import contextlib
import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

from tests.support import parts, sealed
from tests.support.servers import free_port, listening, wait_for

ROOT = Path(__file__).parents[2]
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def http(method, url, body=None, headers=None, seconds=120):
    """The status and the JSON answer. A `body` of bytes is sent as it is."""
    data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"accept": "application/json", **(headers or {})}
    if data is not None:
        headers["content-type"] = "application/json"
    try:
        response = _DIRECT.open(urllib.request.Request(url, data, headers, method=method), timeout=seconds)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        text = response.read()
        return response.status, json.loads(text) if text else None


def pyagent(*arguments, env=None):
    command = [sys.executable, "-m", "pyagent_patterns.cli", *map(str, arguments)]
    settings = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
    return subprocess.run(command, cwd=ROOT, env=os.environ | (env or {}), **settings)


def timeless(value):
    """A result's JSON without what differs from one run to the next."""
    if isinstance(value, dict):
        return {name: timeless(item) for name, item in value.items() if name not in ("seconds", "trace_id")}
    return list(map(timeless, value)) if isinstance(value, list) else value


class Process:
    def __init__(self, command, folder, env=None):
        self.command, self.folder, self.env = [str(word) for word in command], Path(folder), env or {}
        self.folder.mkdir(parents=True, exist_ok=True)
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *error):
        self.kill()

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def spawn(self):
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                self.command, cwd=ROOT, env=os.environ | self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def start(self):
        self.spawn()
        return self.wait()

    def wait(self):
        def started():
            assert self.process.poll() is None, f"{self.command[0]} ended:\n{self.log[-3000:]}"
            return self.ready()

        wait_for(started, f"{self.command[0]} to start", seconds=180)
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Restate(Process):
    """One node. `settings` are more top-level lines of its configuration, and `tables` more tables."""

    def __init__(self, folder, *, port=None, settings="", tables=""):
        sealed.require()
        port, admin, ingress = port or free_port(), free_port(), free_port()
        super().__init__([parts.path("restate-server"), "-c", Path(folder, "restate.toml")], folder)
        self.admin, self.ingress = f"http://127.0.0.1:{admin}", f"http://127.0.0.1:{ingress}"
        (self.folder / "restate.toml").write_text(f"""
            base-dir = {json.dumps(str(self.folder / "data"))}
            disable-telemetry = true
            listen-mode = "tcp"
            bind-ip = "127.0.0.1"
            bind-address = "127.0.0.1:{port}"
            advertised-address = "http://127.0.0.1:{port}"
            default-num-partitions = 4
            rocksdb-total-memory-size = "512 MiB"
            {settings}
            [admin]
            bind-address = "127.0.0.1:{admin}"
            [ingress]
            bind-address = "127.0.0.1:{ingress}"
            {tables}
        """)

    def ready(self):
        query = {"query": "SELECT count(*) FROM sys_invocation"}
        healthy = http("GET", f"{self.ingress}/restate/health", seconds=10)[0] == 200
        with contextlib.suppress(ValueError):
            return healthy and http("POST", f"{self.admin}/query", query, seconds=10)[0] == 200

    def register(self, url):
        status, answer = http("POST", f"{self.admin}/deployments", {"uri": url, "force": True})
        assert status < 300, answer

    def call(self, path, body=None, headers=None):
        return http("POST", f"{self.ingress}/{path}", body, headers)

    def send(self, name, key, body, headers=None):
        """Start a run, and give its invocation's id."""
        status, answer = self.call(f"{name}/{key}/run/send", body, headers)
        assert status == 202, answer
        return answer["invocationId"]

    def attach(self, name, key):
        return http("GET", f"{self.ingress}/restate/workflow/{name}/{key}/attach")

    def result(self, name, key):
        status, answer = self.attach(name, key)
        assert status == 200, answer
        return answer

    def progress(self, name, key):
        return self.call(f"{name}/{key}/progress")[1]

    def waiting(self, name, key):
        return wait_for(lambda: self.progress(name, key)["waiting"], "a draft to wait")

    def status(self, invocation):
        query = {"query": f"SELECT status FROM sys_invocation WHERE id = '{invocation}'"}
        return http("POST", f"{self.admin}/query", query)[1]["rows"][0]["status"]

    def cancel(self, invocation):
        assert http("PATCH", f"{self.admin}/invocations/{invocation}/cancel")[0] < 300


@contextlib.contextmanager
def cluster(folder, size=3):
    ports = [free_port() for _ in range(size)]
    peers = f"[metadata-client]\naddresses = {json.dumps([f'http://127.0.0.1:{port}' for port in ports])}"
    with contextlib.ExitStack() as stack:
        nodes = []
        for number, port in enumerate(ports, 1):
            settings = f"""
                cluster-name = "tests"
                node-name = "node{number}"
                force-node-id = {number}
                default-replication = 2
                auto-provision = {json.dumps(number == 1)}
            """
            nodes.append(node := Restate(Path(folder, f"node{number}"), port=port, settings=settings, tables=peers))
            stack.callback(node.kill)
            node.spawn()
        yield [node.wait() for node in nodes]


class Service(Process):
    """`pyagent serve` with these arguments; or with `app`, that ASGI app under hypercorn."""

    def __init__(self, folder, *arguments, env=None, app=None):
        self.port = free_port()
        self.url, self.db = f"http://127.0.0.1:{self.port}", Path(folder, "runs.db")
        command = ["pyagent_patterns.cli", "serve", *arguments, "--port", self.port]
        if app:
            command = ["hypercorn", app, "--workers", 0, "--bind", f"127.0.0.1:{self.port}"]
        super().__init__([sys.executable, "-m", *command], folder, {"PYAGENT_DB": str(self.db), **(env or {})})

    def ready(self):
        return listening(self.port) and http("GET", f"{self.url}/health", seconds=10)[0] == 200
