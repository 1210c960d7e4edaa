"""Jobs for the workers of `make card` that crash, hang or fail."""

import ctypes
import os
import resource
import subprocess
import time
from functools import partial


def segfault():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.string_at(0)


def takes_steps(notes):
    """Those that its name lists, such as `ok crash ok`."""

    def hang():
        notes.row["child"] = subprocess.Popen(["sleep", "600"]).pid
        notes.begin(step, 0.3)
        time.sleep(600)

    kinds = {"ok": os.getpid, "crash": segfault, "raise": lambda: 1 / 0, "hang": hang, "slow": partial(time.sleep, 600)}
    for place, kind in enumerate(notes.job.split()):
        step = f"{kind} {place}"
        if step not in notes.row.setdefault("done", {}) and (process := notes.attempt(step, 60, kinds[kind])):
            notes.row["done"][step] = process


def dies_between_steps(notes):
    os._exit(3)


def notes_preparation(notes):
    notes.row["prepared_by"] = os.getpid()


def spoils_the_card(notes):
    """After a kernel's fault, every later use of the card in that process fails."""
    import rise

    def fault():
        def refuse(_):
            raise rise.DeviceError("an illegal address")

        notes.row["spoilt"], rise.to_device = os.getpid(), refuse
        refuse(None)

    notes.attempt("fault", 60, fault)
    notes.row["went_on_in"] = os.getpid()


def runs_tests_impatiently(notes):
    from card import checks

    checks.SHARES, checks.TEST_SECONDS = 1, 2
    checks.run_tests(notes)
