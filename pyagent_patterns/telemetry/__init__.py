"""OpenTelemetry traces, metrics and events for every run."""

from pyagent_patterns.telemetry.export import configure

__all__ = ["configure"]
