"""What a call needs to know of an array library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

from rise.ir.types import ScalarType
from rise.ir.values import NDArray
from rise.runtime.views import Leaf, Shape

if TYPE_CHECKING:
    from rise.runtime.gpu.card import Card


class Library(ABC):
    """Methods that give a function do so to leave each call the least to do. A stream is its handle."""

    name: str
    has_streams = False
    """Whether it has a current stream, and allocates in that stream's order. A call then works there."""
    keeps_captured_memory = False
    """Whether memory that is freed during a graph capture stays the graph's own."""
    follows_context = True
    """Whether it allocates in the driver's current context. One that has a current device of its own allocates outside
    the card's context, which it would otherwise replace."""

    @abstractmethod
    def adopt(self, array: Any, writing: bool) -> Leaf:
        """The array's memory, if a program can take it."""

    @abstractmethod
    def key(self, array: Any) -> Hashable:
        """All that `adopt` depends on, but for the high bits of the address."""

    @abstractmethod
    def address_reader(self) -> Callable[[Any], int]: ...

    @abstractmethod
    def allocator(self, card: Card, scalar: ScalarType, shape: Shape) -> Callable[[], Any]:
        """Makes arrays in C order on that card, for kernels to fill."""

    def allocate(self, card: Card, scalar: ScalarType, shape: Shape) -> Any:
        with card if self.follows_context else nullcontext():
            return card.with_room(self.allocator(card, scalar, shape))

    def stream_of(self, array: Any, card: Card) -> int | None:
        """Where the array is used; None if it may be anywhere, so that the host must wait for the call."""
        return self.stream_reader(card)()

    def stream_reader(self, card: Card) -> Callable[[], int]:
        """Gives the current stream. The legacy default one is 0."""
        return int

    def matcher(self, example: Any) -> Callable[[Any], bool]:
        """A quick test that passes only what has this array's key, its alignment aside."""
        cls, key, key_of = type(example), self.key(example), self.key
        return lambda array: type(array) is cls and key_of(array) == key

    def write_marker(self) -> Callable[[tuple[Any, ...]], Any] | None:
        """Tells the library that these arrays have been written, if it cares."""
        return None

    def from_host(self, array: NDArray, scalar: ScalarType, like: Any) -> Any:
        """A result on the host, beside the library's own host array `like`."""
        return array
