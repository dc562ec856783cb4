"""The options that choose stored runs."""

from collections.abc import Callable
from typing import Any

import click

since_option = click.option("--since", metavar="WHEN", help="Only runs started since then, as in 7d or 2026-03-01.")


def other_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """All but --since, to which `compare` gives a meaning of its own."""
    until = click.option("--until", metavar="WHEN", help="Only runs started before then.")
    loop = click.option("--loop", metavar="NAME", help="Only the runs of the loop with this name.")
    batch = click.option("--batch", metavar="ID", help="Only the rows of this batch.")
    return until(loop(batch(function)))
