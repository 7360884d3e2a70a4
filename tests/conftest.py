import contextlib
import os

import hypothesis
import jax.monitoring
import pytest

import recjax as rj

hypothesis.settings.register_profile(
    "recjax", derandomize=True, database=None, deadline=None, max_examples=40
)
hypothesis.settings.load_profile("recjax")


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """One cache for all workers and their subprocesses, so that a program is compiled once."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder))
        patch.delenv("RECJAX_CACHE", raising=False)
        rj.cache_programs()
        yield


@pytest.fixture(scope="session")
def shop():
    return rj.split.random(rj.datasets.synthetic(400, 400, 12_000))


@pytest.fixture(scope="session")
def data_root():
    if not os.environ.get("RECJAX_DATA"):
        pytest.skip("RECJAX_DATA is not set")
    return os.environ["RECJAX_DATA"]


@pytest.fixture
def compilations():
    """A context manager that lists the programs which XLA compiles inside it."""

    @contextlib.contextmanager
    def watch():
        names = []

        def listener(event, seconds, fun_name=None, **_):
            if event.endswith("backend_compile_duration"):
                names.append(fun_name)

        jax.monitoring.register_event_duration_secs_listener(listener)
        try:
            yield names
        finally:
            jax.monitoring.unregister_event_duration_listener(listener)

    return watch
