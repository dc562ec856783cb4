"""What a run is made of: its scope, its events, and the values that it gives back."""

from pyagent_patterns.runtime.cost import Call, Cost
from pyagent_patterns.runtime.drafts import Draft
from pyagent_patterns.runtime.errors import StopReason
from pyagent_patterns.runtime.events import Event
from pyagent_patterns.runtime.scope import Scope
from pyagent_patterns.runtime.scorecards import Mark, Review, Scorecard, Vote

__all__ = ["Call", "Cost", "Draft", "Event", "Mark", "Review", "Scope", "Scorecard", "StopReason", "Vote"]
