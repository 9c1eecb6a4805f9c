import sys

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import ebayes as eb

matplotlib.use("agg")
# The examples in docstrings leave their figures open.
matplotlib.rcParams["figure.max_open_warning"] = 0
settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def _leukemia():
    return eb.datasets.leukemia()


@pytest.fixture
def leukemia(_leukemia):
    return _leukemia.copy()


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
