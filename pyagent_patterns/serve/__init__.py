"""Patterns as durable workflows on Restate. It needs the extra `restate`."""

from pyagent_patterns.serve.api import run_in_handler, workflow

__all__ = ["run_in_handler", "workflow"]
