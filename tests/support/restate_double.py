"""What a workflow sees of Restate, without a server: a journal that replays by position, state and promises."""

import json
from types import SimpleNamespace

import restate

MESSAGE_LIMIT = 32 * 2**20


class Interrupted(BaseException):
    """The attempt has crashed or suspended."""


class Invocation:
    """`crash_at` and `cancel_at` are the journal's length at which that happens, once."""

    def __init__(self, workflow, request, *, key="run", headers=None):
        self.workflow, self.body, self._key = workflow, json.dumps(request).encode(), key
        self._request = SimpleNamespace(id=f"inv_{id(self)}", headers=headers or {}, attempt_headers={})
        self.journal, self.state, self.promises = [], {}, {}
        self.crash_at = self.cancel_at = None

    async def attempt(self):
        """The result, or None if the attempt was interrupted."""
        self._place = 0
        try:
            return await self.handler("run", self.body)
        except Interrupted:
            return None

    async def handler(self, name, *body):
        return await self.workflow.handlers[name].fn(self, *body)

    async def decide(self, **decision):
        return await self.handler("review", json.dumps(decision).encode())

    def key(self):
        return self._key

    def request(self):
        return self._request

    async def run_typed(self, name, action, options):
        if self._place == len(self.journal):
            if self._place == self.crash_at:
                self.crash_at = None
                raise Interrupted
            value = None if self._place == self.cancel_at else options.serde.serialize(await action())
            if len(value or b"") > MESSAGE_LIMIT:
                raise Interrupted
            self.journal.append((name, value))
        if (value := self._replayed(name)) is None:
            raise restate.TerminalError("cancelled", 409)
        return json.loads(value)

    def set(self, name, value, serde):
        self._command(f"set {name}")
        self.state[name] = json.loads(json.dumps(value))

    async def get(self, name, serde):
        return self.state.get(name)

    async def state_keys(self):
        return list(self.state)

    def promise(self, name, serde):
        async def value():
            self._command(f"await {name}")
            if name not in self.promises:
                raise Interrupted
            return self.promises[name]

        async def peek():
            return self.promises.get(name)

        async def resolve(decision):
            if self.promises.setdefault(name, decision) is not decision:
                raise restate.TerminalError("promise was already completed", 409)

        return SimpleNamespace(value=value, peek=peek, resolve=resolve)

    def _command(self, name):
        if self._place == len(self.journal):
            self.journal.append((name, None))
        self._replayed(name)

    def _replayed(self, name):
        recorded, value = self.journal[self._place]
        if recorded != name:  # not an Exception, which the run would report as the pattern's own
            raise SystemExit(f"Entry {self._place} was {recorded} and is now {name}. Restate would retry for ever.")
        self._place += 1
        return value
