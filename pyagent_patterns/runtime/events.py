"""Progress, as `on_event` receives it."""

from dataclasses import dataclass
from typing import Literal

from pyagent_patterns.runtime.cost import Call
from pyagent_patterns.runtime.scorecards import Scorecard


@dataclass(frozen=True, slots=True, kw_only=True)
class Event:
    """Something that happened in a run. More kinds may be added, so ignore those that you do not know.

    - `round_started`
    - `call_started`: `text` is the agent's name
    - `retrying`: `text` is the failure and the wait
    - `call_finished`: has `call`; `replayed` if it came from the store and cost nothing this time
    - `round_finished`: has `scorecard`, and `text` is the draft
    """

    kind: Literal["round_started", "call_started", "retrying", "call_finished", "round_finished"]
    run_id: str
    path: str
    round: int | None = None
    text: str = ""
    call: Call | None = None
    scorecard: Scorecard | None = None
    replayed: bool = False
