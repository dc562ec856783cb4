"""The same loop, written for each contestant.

A module's `contestant(url, folder, **settings)` is an async context that gives `run(task)`, which returns the draft.
"""
