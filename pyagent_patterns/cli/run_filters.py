"""The options that choose stored runs."""

import click

loop_option = click.option("--loop", metavar="NAME", help="Only the runs of the loop with this name.")
batch_option = click.option("--batch", metavar="ID", help="Only the rows of this batch.")
since_option = click.option("--since", metavar="WHEN", help="Only runs started since then, as in 7d or 2026-03-01.")
until_option = click.option("--until", metavar="WHEN", help="Only runs started before then.")
