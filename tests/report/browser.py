"""Chromium for local files only."""

from contextlib import contextmanager

from tests.support import parts

_QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = parts.path("chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        try:
            yield browser
        finally:
            browser.close()
