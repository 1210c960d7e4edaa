"""What a notebook can show as a picture, once a tool has said how to draw it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar


class Pictured:
    draw: ClassVar[Callable[[Any], Any] | None] = None

    def _repr_svg_(self) -> Any:
        return Pictured.draw(self) if Pictured.draw else None
