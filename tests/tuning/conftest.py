import pytest

from rise.runtime.device import current_device


@pytest.fixture
def timed_by(monkeypatch):
    """Puts a function from a piece of work to its milliseconds in the place of the card's stopwatch."""
    return lambda stopwatch: monkeypatch.setattr(type(current_device()), "stopwatch", lambda _: stopwatch)
