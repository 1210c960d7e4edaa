import os

import pytest


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="rewrite the CUDA files in tests/golden")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests leave the user's cache alone. Workers share one, so that the emulator is built once."""
    base = tmp_path_factory.getbasetemp()
    os.environ.setdefault(
        "RISE_CACHE_DIR", str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache")
    )


@pytest.fixture(scope="session", autouse=True)
def empty_data_folder(tmp_path_factory):
    """The user's own fit would change which kernels are chosen."""
    os.environ["RISE_DATA_DIR"] = str(tmp_path_factory.mktemp("data"))
