"""The result of a run whose pattern cannot be replayed, put together from its journal alone."""

from __future__ import annotations

from collections.abc import Mapping

from pyagent_patterns.base.result import Result, Round
from pyagent_patterns.resolution.rules import best_of
from pyagent_patterns.runtime.cost import Cost
from pyagent_patterns.runtime.errors import StopReason
from pyagent_patterns.runtime.journal import Json
from pyagent_patterns.runtime.scope import Scope
from pyagent_patterns.runtime.scorecards import Review, Scorecard
from pyagent_patterns.serve.journal import RestateJournal
from pyagent_providers.errors import PyAgentError


async def salvage(journal: RestateJournal, decisions: Mapping[str, Json], error: PyAgentError, scope: Scope) -> Result:
    """All that was paid for: the cost, the rounds, the latest loop's best draft, and a draft not yet judged."""
    cost, noted = journal.cost, journal.rounds
    for call in cost.calls:
        scope.record(call)
    scope.record(cost.unconfirmed)
    rounds = {each["path"]: _round(each, cost) for each in noted}
    loop = noted[-1]["path"].rpartition("/")[0] if noted else None
    rejected = {draft_id for draft_id, decision in decisions.items() if decision["decision"] != "approve"}
    latest = [each for path, each in rounds.items() if path.rpartition("/")[0] == loop]
    latest = [each for each in latest if each.scorecard.draft_id not in rejected] or latest
    best = latest[best_of([each.scorecard for each in latest], latest[-1].scorecard.threshold)] if latest else None
    written = [call.path for call in cost.calls if call.role == "generate"]
    unjudged = None
    if written and not any(written[-1].startswith(f"{path}/") for path in rounds):
        unjudged = (journal.recall(written[-1]) or {})["message"]["content"] or None
    return Result(
        output=best.output if best else unjudged or "",
        passed=False,
        score=best.score if best else None,
        stop_reason=StopReason.ERROR,
        rounds=tuple(rounds.values()),
        draft_id=best.scorecard.draft_id if best else None,
        unjudged=(unjudged,) if unjudged else (),
        reviews=tuple(Review(draft_id=draft_id, **decision) for draft_id, decision in decisions.items()),
        error=error,
    )


def _round(noted: Json, cost: Cost) -> Round:
    calls = tuple(call for call in cost.calls if call.path.startswith(f"{noted['path']}/"))
    card = Scorecard.from_dict(noted["scorecard"])
    return Round(number=noted["number"], output=noted["output"], scorecard=card, cost=Cost(calls))
