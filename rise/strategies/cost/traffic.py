"""Counts what a launch does, by evaluating its indices for the 32 lanes of a sample of its warps and loop steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rise.backend.emit.tally import Among, For, If, Let, Nest, Tally, Touch
from rise.backend.layout.shared_tiles import CHUNK
from rise.hardware.targets import LINE, SECTOR
from rise.ir import sizes
from rise.ir.indexed import WARP
from rise.ir.sizes import Axis, Size
from rise.ir.values import index_values

SAMPLES = 32
BANKS, BANK_BYTES = 32, 4
_LANES = np.arange(WARP)
_IDLE = np.iinfo(np.int64).min


@cache
def _fractions(dimension: int) -> NDArray[np.float64]:
    """One from each stratum, in an order of its own, so that every variable is covered evenly."""
    random = np.random.default_rng(dimension)
    return ((random.permutation(SAMPLES) + random.random(SAMPLES)) / SAMPLES)[:, None]


def _draw(dimension: int, count: Any) -> NDArray[np.int64]:
    return (_fractions(dimension) * count).astype(np.int64)


class _Place(NamedTuple):
    """A row for each sample, and a column for each lane."""

    values: dict[Axis, Any]
    active: NDArray[np.bool_]
    trips: NDArray[np.float64]
    blocks: int
    warps: int

    def value(self, size: Size) -> Any:
        names = sizes.variables(size)
        for name in sorted(names.difference(self.values), key=str):
            if isinstance(name, Axis):
                self.values[name] = _draw(len(self.values), sizes.typical(name.extent))
        return index_values(size, self.values, dict.fromkeys(names, sizes.TYPICAL_SIZE))  # type: ignore[arg-type]

    def entered(self, context: For | Let | If | Among) -> _Place:
        match context:
            case Let(variable, value):
                own = self.value(value)
                return self._replace(values=self.values | {variable: own})
            case If(bounds, holds):
                inside = np.True_
                for index, bound in bounds:
                    inside = inside & (self.value(index) < self.value(bound))
                return self._replace(active=self.active & (inside == holds))
            case Among(unit, count):
                return self._replace(**{unit: sizes.typical(count)})  # type: ignore[arg-type]
        start, stop = self.value(context.start), self.value(context.stop)
        trips = np.maximum(-((start - stop) // context.step), 0)
        longest = trips.max(axis=-1, keepdims=True) if trips.ndim else trips
        turn = _draw(len(self.values), longest)
        values = self.values | {context.counter: start + turn * context.step}
        return self._replace(values=values, active=self.active & (turn < trips), trips=self.trips * longest)

    @property
    def weights(self) -> NDArray[np.float64]:
        """For how many passes of a warp each sample stands."""
        return self.trips[:, 0] * self.active.any(axis=1) * (self.blocks * self.warps / SAMPLES)


def count(tally: Tally, blocks: Size, threads: int) -> Counter[str]:
    """`threads` leaves out those of a producer."""
    warp = _draw(0, threads // WARP)
    values = {Axis("thread", threads): warp * WARP + _LANES, Axis("warp", threads // WARP): warp}
    values[Axis("lane", WARP)] = _LANES
    everyone, once = np.ones((SAMPLES, WARP), bool), np.ones((SAMPLES, 1))
    places = {(): _Place(values, everyone, once, sizes.typical(blocks), threads // WARP)}

    def place_of(nest: Nest) -> _Place:
        known = next(depth for depth in range(len(nest), -1, -1) if nest[:depth] in places)
        for depth in range(known, len(nest)):
            places[nest[: depth + 1]] = places[nest[:depth]].entered(nest[depth])  # type: ignore[index]
        return places[nest]  # type: ignore[index]

    totals: Counter[str] = Counter()
    for nest, amounts in tally.amounts.items():
        weights = (place := place_of(nest)).weights
        passes = {
            "warp": weights.sum(),
            "lane": weights @ place.active.sum(axis=1),
            "block": weights.sum() / place.warps,
        }
        for (unit, name), amount in amounts.items():
            totals[name] += amount * passes[unit]
    groups: dict[tuple[str, int], list[tuple[_Place, Touch, int]]] = {}
    for nest, touches in tally.touches.items():
        for touch, times in Counter(map(_representative, touches)).items():
            groups.setdefault((touch.space, touch.width), []).append((place_of(nest), touch, times))
    for (space, width), group in groups.items():
        totals.update(_accesses(space, width, group))
    return totals


def _representative(touch: Touch) -> Touch:
    """Accesses that are whole lines apart, or in shared memory whole words, count alike."""
    if touch.offset is None:
        return touch
    constant = dict(sizes.monomials(touch.offset)).get((), 0)
    period = LINE if touch.space == "global" else BANK_BYTES
    return touch._replace(offset=touch.offset - constant // period * period)


def _accesses(space: str, width: int, group: Sequence[tuple[_Place, Touch, int]]) -> dict[str, Any]:
    active = np.concatenate([place.active for place, _, _ in group])
    weights = np.concatenate([place.weights * times for place, _, times in group])
    offsets = np.concatenate([np.broadcast_to(_offsets(place, x), (SAMPLES, WARP)) for place, x, _ in group])
    found = {f"{space}_accesses": weights.sum(), f"{space}_bytes": weights @ active.sum(axis=1) * width}
    if space == "global":
        sectors = np.sort(np.where(active, offsets // SECTOR, _IDLE))
        lines = np.where(sectors == _IDLE, _IDLE, sectors // (LINE // SECTOR))
        return found | {
            "sectors": weights @ _is_new(sectors).sum(axis=1),
            "lines": weights @ _is_new(lines).sum(axis=1),
        }
    # Wide accesses go half or a quarter of a warp at a time.
    word = max(width, BANK_BYTES)
    lanes = BANKS * BANK_BYTES // word
    words = np.sort(np.where(active, offsets // word, _IDLE).reshape(-1, lanes))
    slots = np.arange(len(words))[:, None] * lanes + words % lanes
    passes = np.bincount(slots[_is_new(words)], minlength=words.size).reshape(words.shape).max(axis=1)
    return found | {"bank_conflicts": weights @ np.maximum(passes - 1, 0).reshape(len(weights), -1).sum(axis=1)}


def _offsets(place: _Place, touch: Touch) -> Any:
    if touch.offset is None:
        return _LANES * (LINE + max(touch.width, BANK_BYTES))
    offsets = place.value(touch.offset)
    return (
        offsets
        if touch.chunk == touch.key == 0
        else offsets + CHUNK * (place.value(touch.chunk) ^ place.value(touch.key))
    )


def _is_new(ordered: NDArray[np.int64]) -> NDArray[np.bool_]:
    return np.diff(ordered, prepend=_IDLE) != 0
