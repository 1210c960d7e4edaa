"""Names every package that is missing before it imports any, since a machine with a GPU may not be at hand twice."""

import importlib.util
import signal
import sys

from rise.runtime.device import device_kind

# Each module that is needed, with its package.
NEEDED = {name: name for name in ("cloudpickle", "egglog", "lark", "networkx", "platformdirs", "pytest", "rich")}
NEEDED_ON_A_CARD = {"pycuda": "pycuda", "pytools": "pytools", "cuda": "cuda-bindings", "torch": "torch"}

needed = NEEDED | NEEDED_ON_A_CARD if device_kind() == "cuda" else NEEDED
if missing := [package for module, package in needed.items() if not importlib.util.find_spec(module)]:
    sys.exit(f"error: these packages are missing: {', '.join(missing)}. Install them, or put their wheels in .whl/")

from card.command import main  # noqa: E402

for ending in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(ending, signal.default_int_handler)  # so that the workers are ended too
sys.exit(main())
