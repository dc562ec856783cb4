"""Isolation for every test, and the real servers as fixtures."""

import sys

import pytest

from tests.support import environment, servers

# At import, so that it also holds for collection and for fixtures wider than one test.
environment.isolate()


@pytest.fixture(scope="session", autouse=True)
def _session_store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_DATA_HOME", str(folder))
        patch.setenv("PYAGENT_DB", str(folder / "pyagent.db"))
        yield


@pytest.fixture(autouse=True)
def _own_store(monkeypatch, tmp_path_factory):
    # Not tmp_path, which some tests expect to find empty.
    monkeypatch.setenv("PYAGENT_DB", str(tmp_path_factory.mktemp("store") / "pyagent.db"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    with pytest.MonkeyPatch.context() as patch:
        if item.get_closest_marker("real"):
            patch.setenv("TESTS_MAY_DOWNLOAD_MODELS", "1")
        return (yield)


@pytest.fixture(scope="session")
def llama():
    """llama-server with SmolLM2-135M."""
    with servers.llama_server() as server:
        yield server


@pytest.fixture(scope="session")
def jaeger():
    with servers.jaeger() as server:
        yield server


@pytest.fixture
def otlp_receiver():
    with servers.otlp_receiver() as receiver:
        yield receiver


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """A parallel worker dies if it has to send a lone surrogate, and tests of odd text log those."""
    report = yield
    report.sections = [(name, text.encode("utf-8", "backslashreplace").decode()) for name, text in report.sections]
    return report


@pytest.fixture(autouse=True, scope="session")
def _finalizers_may_run_out_of_stack():
    """The collector may run while deeply nested input is at the recursion limit, and fail an unrelated finalizer."""
    hook = sys.unraisablehook
    sys.unraisablehook = lambda unraisable: unraisable.exc_type is RecursionError or hook(unraisable)
    yield
    sys.unraisablehook = hook
