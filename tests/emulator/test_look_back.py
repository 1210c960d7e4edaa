"""Blocks take turns in the emulator, so the way through totals is tested on chains that are filled beforehand."""

from itertools import accumulate

import numpy as np
import pytest
from handwritten import emulate, needs_nvcc, nvcc, on_device

EMPTY, TOTAL, PREFIX = range(3)
WINDOWS = {1: 128, 2: 64, 3: 32}


def declarations(words):
    """Only a fold strictly from the left gives the right result: the operator neither commutes nor associates."""
    return f"""constexpr int WORDS = {words};
        struct Value {{ u32 at[WORDS]; }};
        DEVICE Value look(u64* chain, i64 tile, const u32* totals) {{
          Value total, start;
          for (int i = 0; i < WORDS; i++) total.at[i] = totals[tile * WORDS + i], start.at[i] = 7 + i;
          return look_back(chain, tile, total, start, [](Value a, Value b) {{
            for (int i = 0; i < WORDS; i++) b.at[i] += 3 * a.at[(i + 1) % WORDS];
            return b;
          }});
        }}"""


def scanned(totals):
    """The fold before each tile, and after the last."""
    start = np.arange(7, 7 + totals.shape[1], dtype=np.uint32)
    return np.array([*accumulate(totals, lambda before, total: total + 3 * np.roll(before, -1), initial=start)])


def random_totals(tiles, words):
    return np.random.default_rng(words).integers(0, 2**32, (tiles, words), np.uint32)


def records(values, flag):
    return values.astype(np.uint64) | np.uint64(flag << 32)


def chain_before(totals, waiting):
    """For the last tile, which has `waiting` totals between it and a prefix. Anything may lie before that."""
    chain, prefix = records(totals, TOTAL), len(totals) - 2 - waiting
    chain[-1] = chain[: max(prefix, 0) : 2] = EMPTY
    chain[1 : max(prefix, 0) : 3] = records(totals[0], PREFIX)
    if prefix >= 0:
        chain[prefix] = records(scanned(totals)[prefix + 1], PREFIX)
    return chain


def look_from_last_tile(run, totals, given, meanwhile=""):
    """Warp 0 does `meanwhile`, while warp 1 looks."""
    body = f"""for (int i = t; i < {given.size}; i += 64) chain[i] = given[i];
        __syncthreads();
        if (t < 32) {{ {meanwhile} return; }}
        const Value before = look(chain, {len(totals) - 1}, totals);
        for (int i = 0; i < WORDS; i++) y[(t - 32) * WORDS + i] = before.at[i];"""
    outputs = {"chain": given, "y": np.empty((32, totals.shape[1]), np.uint32)}
    return run(body, {"totals": totals, "given": given}, outputs, before=declarations(totals.shape[1]), threads=64)


@pytest.mark.parametrize("words", WINDOWS)
def test_blocks_that_take_tickets_scan(words):
    totals = random_totals(200, words)
    body = """const i64 tile = shuffle_from(t == 0 ? atomic_add(chain, 1) : 0, 0);
        const Value before = look(chain + 1, tile, totals);
        if (t == tile % 32) for (int i = 0; i < WORDS; i++) y[tile * WORDS + i] = before.at[i];"""
    cleared = {"chain": np.empty(1 + totals.size, np.uint64)}
    found = on_device(body, {"totals": totals}, {"y": totals}, cleared=cleared, before=declarations(words), blocks=200)
    assert np.array_equal(found, scanned(totals)[:-1])


@pytest.mark.parametrize("words", WINDOWS)
@pytest.mark.parametrize("tile", [20, 140])
def test_the_fold_is_the_same_from_any_prefix_in_the_window(words, tile):
    totals = random_totals(tile + 1, words)
    folds = scanned(totals)
    for waiting in range(min(tile + 1, WINDOWS[words])):
        given = chain_before(totals, waiting)
        chain, found = look_from_last_tile(on_device, totals, given)
        assert (found == folds[-2]).all(), waiting
        assert np.array_equal(chain, [*given[:-1], records(folds[-1], PREFIX)])


@pytest.mark.parametrize("words", [2, 3])
@pytest.mark.parametrize("obstacle", ["empty", "half replaced", "no prefix"])
def test_it_publishes_its_total_and_waits_for_what_is_missing(words, obstacle):
    totals = random_totals(141, words)
    folds, given = scanned(totals), chain_before(totals, WINDOWS[words] if obstacle == "no prefix" else 20)
    prefix = records(folds[131], PREFIX)
    if obstacle == "empty":
        given[130] = EMPTY
    elif obstacle == "half replaced":
        given[130, 0] = prefix[0]
    repair = "".join(f"shared[130 * WORDS + {i}] = {word}ull;" for i, word in enumerate(prefix))
    meanwhile = f"""volatile u64* const shared = chain;
        for (int polls = 0; polls < 50;) polls += shared[140 * WORDS] != 0;
        if (t == 0 && shared[140 * WORDS] == {records(totals, TOTAL)[140, 0]}ull) {{ {repair} }}"""
    chain, found = look_from_last_tile(emulate, totals, given, meanwhile)
    assert np.array_equal(chain[130], prefix) and (found == folds[-2]).all()


@needs_nvcc
@pytest.mark.parametrize("words", WINDOWS)
def test_it_stays_in_registers(words, tmp_path):
    text = f"""{declarations(words)}
        extern "C" __global__ void k(u64* chain, const u32* x, Value* y) {{ *y = look(chain, blockIdx.x, x); }}"""
    ptx = nvcc(text, tmp_path, "-arch=sm_80", "-ptx").decode()
    assert ".local" not in ptx and ptx.count("ld.volatile.global.") == WINDOWS[words] // 32 * words
