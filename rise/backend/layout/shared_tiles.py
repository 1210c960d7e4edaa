"""How a tile is laid out in shared memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rise.ir import sizes
from rise.ir.sizes import Size
from rise.ir.types import ScalarType

CHUNK = 16
SWIZZLE_ROWS = 8
# Swizzles repeat at this distance, and are functions of the address.
ALIGNMENT = 1024


@dataclass(frozen=True)
class TileLayout:
    scalar: ScalarType
    shape: tuple[int, ...]
    swizzle: int = 0
    padding: int = 0

    @property
    def rows(self) -> int:
        rows = math.prod(self.shape[:-1])
        return -(-rows // SWIZZLE_ROWS) * SWIZZLE_ROWS if self.swizzle else rows

    @property
    def pitch(self) -> int:
        """Bytes from row to row. Unswizzled, an odd number of words, so that a column is spread over the banks."""
        word = max(self.scalar.bytes, 4, self.padding)
        return self.swizzle or (-(-self.shape[-1] * self.scalar.bytes // word) | 1) * word

    @property
    def panel_width(self) -> int:
        return self.swizzle // self.scalar.bytes if self.swizzle else self.shape[-1]

    @property
    def panels(self) -> int:
        return -(-self.shape[-1] // self.panel_width)

    @property
    def panel_bytes(self) -> int:
        return self.rows * self.pitch

    @property
    def bytes(self) -> int:
        return -(-self.panels * self.panel_bytes // ALIGNMENT) * ALIGNMENT

    def row(self, place: Sequence[Size]) -> Size:
        return sizes.total(index * math.prod(self.shape[n + 1 : -1]) for n, index in enumerate(place[:-1]))

    def unswizzled(self, place: Sequence[Size]) -> Size:
        """The byte offset before chunks are permuted, which is also the offset in every eighth row."""
        panel, column = (
            (place[-1] // self.panel_width, place[-1] % self.panel_width) if self.swizzle else (0, place[-1])
        )
        return panel * self.panel_bytes + self.row(place) * self.pitch + column * self.scalar.bytes

    def offset(self, place: Sequence[Size]) -> tuple[Size, Size, Size]:
        """`(base, chunk, key)`: the element lies at byte `base + (chunk ^ key) * CHUNK`."""
        if not self.swizzle:
            return self.unswizzled(place), 0, 0
        chunks, per_chunk = self.swizzle // CHUNK, CHUNK // self.scalar.bytes
        start = self.unswizzled((*place[:-1], 0)) + place[-1] // self.panel_width * self.panel_bytes
        key = self.row(place) // (SWIZZLE_ROWS // chunks) % chunks
        return start + place[-1] % per_chunk * self.scalar.bytes, place[-1] // per_chunk % chunks, key
