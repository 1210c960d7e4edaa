from types import SimpleNamespace

import mock_cuda
import pytest

from rise.runtime.executable import Executable


@pytest.fixture
def machine(monkeypatch):
    """Mock cards on which no context has been opened yet, and the libraries."""
    card, libraries = mock_cuda.install(monkeypatch)
    yield SimpleNamespace(card=card, **libraries)
    card.drain_in_turns()
    assert not card.faults


@pytest.fixture(params=["general", "bound"])
def prepare(request):
    return lambda plan, *args: Executable(plan).bound(args) if request.param == "bound" else Executable(plan)
