"""The low-level patterns: who computes a tile, in what order, and through which memory and instruction.

Each is array-valued, and means a tile as `indexed` explains. Fields that default to None are tunables: rules leave
them open, so no size enters the e-graph, and extraction fills them. An open size, or `WHOLE`,
means the whole range.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from rise.ir.errors import RiseTypeError, RiseValueError
from rise.ir.indexed import THREADS, Gen, Store, over
from rise.ir.sizes import Axis, Size, at_most, coefficient_of, product, variables
from rise.ir.terms import Lambda, Term, Var, expect
from rise.ir.types import TupleType, Type, array_of, element_of, leaf_types, scalar_of, shape_of

WHOLE = 0
# The fields that extraction fills, and whether each has a number for every axis.
TUNABLES = dict.fromkeys(("sizes", "cluster", "runs"), True) | dict.fromkeys(
    ("threads", "resident", "band", "lanes", "strided", "run", "turns", "stages", "size", "buffers", "ahead", "copies"),
    False,
)


@dataclass(frozen=True, eq=False, repr=False)
class Primitive:
    """What the IR knows of a hardware primitive. A printed term names it, and `declared` finds it again."""

    name: str
    declared: ClassVar[dict[str, Primitive]] = {}

    def __post_init__(self) -> None:
        Primitive.declared[self.name] = self

    @property
    def element(self) -> Lambda:
        """What a thread's primitive gives, or what one element of each of a contraction's factors adds."""
        raise RiseTypeError(f"{self.name} computes nothing")

    def __repr__(self) -> str:
        return self.name


def _check_sizes(keyword: str, axes: tuple[Axis, ...], sizes: tuple[int, ...] | None) -> None:
    if sizes is not None and (len(sizes) != len(axes) or any(size < WHOLE for size in sizes)):
        raise RiseValueError(f"{keyword}: {sizes} are not tile sizes for the axes {axes}")


class Tiled(Term):
    """Cuts the ranges of `axes` into tiles of `sizes`, and puts together the tiles that `body` gives."""

    axes: tuple[Axis, ...]
    body: Term
    sizes: tuple[int, ...] | None = None
    subterms = ("body",)

    def infer(self) -> Type:
        _check_sizes(self.keyword, self.axes, self.sizes)
        if shape_of(self.body.type)[: len(self.axes)] != tuple(axis.extent for axis in self.axes):
            raise RiseTypeError(f"{self.keyword}: {self.body.type} does not lie over the axes {self.axes}")
        return self.body.type


class MapBlocks(Tiled, keyword="map_blocks"):
    """One launch, with a tile for each block of `threads` threads.

    With `resident` blocks, just that many run and each takes tile after tile. Tiles are visited in bands of `band`
    along the last axis but one, so that the blocks that run together share operands in the L2 cache. `cluster`
    blocks, side by side along each axis, share their loads. If `chained`, blocks take their tiles in order, by ticket,
    and hand the totals of a `Sweep` on to later tiles.
    """

    threads: int | None = None
    resident: int | None = None
    band: int | None = None
    cluster: tuple[int, ...] | None = None
    chained: bool = False


class MapAt(Tiled, keyword="map_at"):
    """The tiles go round the warpgroups, warps or threads of the enclosing unit, in C order.

    With `runs`, a thread's tile of a fragment is in pieces that long, which alternate with its neighbours' pieces.
    """

    level: str = "thread"
    runs: tuple[int, ...] | None = None

    def infer(self) -> Type:
        if self.level not in THREADS:
            raise RiseValueError(f"map_at: the level {self.level!r} is not one of {', '.join(THREADS)}")
        _check_sizes(self.keyword, self.axes, self.runs)
        return super().infer()


class MapTeams(Tiled, keyword="map_teams"):
    """Each team of `lanes` threads takes one tile, and its lanes share out the loops in it.

    A team's lanes are neighbouring threads, or if `strided`, neighbouring threads are in neighbouring teams. A lane
    takes `run` neighbouring points of a loop at a turn, and loads `turns` runs before it uses any.
    """

    lanes: int | None = None
    strided: bool | None = None
    run: int | None = None
    turns: int | None = None


class Reshape(Term, keyword="reshape"):
    """The elements of `body` in C order, as an array of `shape`."""

    body: Term
    shape: tuple[Size, ...]
    subterms = ("body",)

    def infer(self) -> Type:
        if product(self.shape) != product(shape_of(self.body.type)):
            raise RiseTypeError(f"reshape: {self.body.type} does not fill the shape {self.shape}")
        return array_of(self.shape, element_of(self.body.type))


class AsArrays(Term, keyword="as_arrays"):
    """Each field of `body` in C order, as an array of its own shape.

    A field whose shape has only as many elements as the first few axes is taken where the other axes are 0.
    """

    body: Term
    shapes: tuple[tuple[Size, ...], ...]
    subterms = ("body",)

    def infer(self) -> Type:
        fields = leaf_types(self.body.type)
        if len(fields) != len(self.shapes):
            raise RiseTypeError(f"as_arrays: {self.body.type} needs {len(fields)} shapes")
        for shape in self.shapes:
            self.kept_axes(shape)
        arrays = tuple(array_of(shape, scalar_of(field)) for shape, field in zip(self.shapes, fields, strict=True))
        return TupleType(arrays) if len(arrays) > 1 else arrays[0]

    def kept_axes(self, shape: tuple[Size, ...]) -> int:
        """How many of the body's axes a field of that shape runs over."""
        whole = shape_of(self.body.type)
        for count in reversed(range(len(whole) + 1)):
            if product(whole[:count]) == product(shape) and all(at_most(1, extent) for extent in whole[count:]):
                return count
        raise RiseTypeError(f"as_arrays: the first axes of {self.body.type} do not fill the shape {shape}")


class FoldTiles(Term, keyword="fold_tiles"):
    """The fragment `state` starts as `init`, and becomes `body` for each tile of the reduced `axes` in C order.

    Beside it go the arrays `carried`, over the fragment's `rows`. An element of `init`, of `body` and of the result is
    then a tuple: the fragment's, and each of those arrays', which `body` gives at the start of the row.

    Its tiles are skipped from either end while one of the affine sizes in `live` is negative all over them.
    """

    axes: tuple[Axis, ...]
    state: Var
    body: Term
    init: Term
    sizes: tuple[int, ...] | None = None
    rows: tuple[Axis, ...] = ()
    carried: tuple[Var, ...] = ()
    live: tuple[Size, ...] = ()
    subterms = ("body", "init")
    binders = ("state", "carried")
    scope = ("body",)

    def infer(self) -> Type:
        _check_sizes(self.keyword, self.axes, self.sizes)
        slopes = [[coefficient_of(gap, x) for x in variables(gap) if isinstance(x, Axis)] for gap in self.live]
        along = all(len(self.axes) == 1 and coefficient_of(gap, self.axes[0]) in (1, -1) for gap in self.live)
        if not along or not all(isinstance(slope, int) for each in slopes for slope in each):
            raise RiseValueError(f"{self.keyword}: what is live must be affine, and step by 1 along its one axis")
        whole = self.state.type
        if self.carried:
            if not isinstance(self.init, Tile) or self.rows != tuple(x for x in self.init.axes if x in self.rows):
                raise RiseTypeError(f"{self.keyword}: {self.rows} are not among the axes of its first state")
            for variable in self.carried:
                expect(self.keyword, "what it carries", variable.type, over(self.rows, scalar_of(variable.type)))
            whole = array_of(shape_of(whole), TupleType(tuple(scalar_of(x.type) for x in (self.state, *self.carried))))
        expect(self.keyword, "a step", self.body.type, whole)
        expect(self.keyword, "the first state", self.init.type, whole)
        return whole


class Pipeline(FoldTiles, keyword="pipeline"):
    """A fold whose body begins with a shared `Store`, which runs ahead into a ring of `stages` buffers.

    With `producer`, a warp of its own does the stores, and runs on into the block's next tile.
    """

    stages: int | None = None
    producer: bool = False


class Tile(Term):
    """A way to produce the array of `body` over `axes`; it means what `Gen(axes, body)` means."""

    axes: tuple[Axis, ...]
    body: Term
    subterms = scope = ("body",)
    binders = ("axes",)

    def infer(self) -> Type:
        return over(self.axes, self.body.type)


class Vector(Tile, keyword="vector"):
    """One thread's tile, read and written along the last axis in the widest accesses that are aligned."""


class Spread(Tile, keyword="spread"):
    """One team's tile. Its lanes share out each reduction that does not vary `along` those axes, and then the axes.

    In a warp or a warpgroup that holds a product, it is a tile that lies as that does, or a value for each of its rows.
    """

    along: tuple[Axis, ...] = ()


class Sweep(Tile, keyword="sweep"):
    """One team's tile of a `Prefix`. Its lanes go along the scanned axis together, carrying the total so far."""


class FillFragment(Tile, keyword="fill_fragment"):
    """The first state of a `FoldTiles`, in the layout of its body."""


class Copy(Tile, keyword="copy"):
    """A block's tile of a global array, moved to shared memory by a copy primitive."""

    via: Primitive


class AsFragment(Tile, keyword="as_fragment"):
    """An operand of `Mma`: a shared tile in the form that the primitive takes, loaded by `via` if that is given."""

    via: Primitive | None = None


class Mma(Term, keyword="mma"):
    """The array over `axes` of `c + sum(primitive.element(a, b))`, summed over `reduced`.

    `a` and `b` are `AsFragment`s, each over some of those axes, and `c` is a fragment over `axes`. `roles` names
    the axes that are the instruction's rows, columns and depth; the tile has length 1 on any other.
    """

    primitive: Primitive
    axes: tuple[Axis, ...]
    reduced: tuple[Axis, ...]
    roles: tuple[Axis, Axis, Axis]
    a: AsFragment
    b: AsFragment
    c: Term
    subterms = ("a", "b", "c")

    def infer(self) -> Type:
        element = self.primitive.element
        for operand, param in zip((self.a, self.b), element.params, strict=True):
            if not isinstance(operand, AsFragment) or not set(operand.axes) <= {*self.axes, *self.reduced}:
                raise RiseTypeError("mma: an operand is not a fragment over the product's axes")
            expect("mma", "an operand", scalar_of(operand.type), param.type)
        expect("mma", "the accumulator", self.c.type, over(self.axes, element.body.type))
        return self.c.type


class MapFragment(Term, keyword="map_fragment"):
    """`body` at each point of `axes`, where `element` is the fragment's value there, on the thread that holds it."""

    axes: tuple[Axis, ...]
    element: Var
    body: Term
    fragment: Term
    subterms = ("body", "fragment")
    binders = ("axes", "element")
    scope = ("body",)

    def infer(self) -> Type:
        expect("map_fragment", "the fragment", self.fragment.type, over(self.axes, self.element.type))
        return over(self.axes, self.body.type)


class AddFragment(Term, keyword="add_fragment"):
    """The fragment `total` plus `part`, which starts from zero in registers of its own."""

    axes: tuple[Axis, ...]
    part: Term
    total: Term
    subterms = ("part", "total")

    def infer(self) -> Type:
        for fragment in self.children:
            expect(self.keyword, "a fragment", fragment.type, over(self.axes, scalar_of(self.total.type)))
        return self.total.type


class ReduceFragment(Term, keyword="reduce_fragment"):
    """The array of `body` over `axes`, where `body` reduces `held` along the axis `reduced`.

    `held` is `fragment`, which is computed for one tile of that axis after another, and never leaves its registers.
    """

    axes: tuple[Axis, ...]
    reduced: Axis
    held: Var
    body: Term
    fragment: Term
    size: int | None = None
    subterms = ("body", "fragment")
    binders = ("axes", "held")
    scope = ("body",)

    def infer(self) -> Type:
        expect(self.keyword, "the fragment", self.fragment.type, self.held.type)
        expect(
            self.keyword, "the fragment", self.held.type, over((*self.axes, self.reduced), scalar_of(self.held.type))
        )
        return over(self.axes, self.body.type)


class AsMatrix(Term, keyword="as_matrix"):
    """A fragment written to memory.

    Each thread writes its own elements, unless `staged`: then a warp gathers whole rows in shared memory, by the
    primitive `gatherer` if that is given, and writes them out itself or by the copy primitive `via`. With
    several `buffers`, it fills one while that primitive drains the others.
    """

    fragment: Term
    staged: bool = False
    gatherer: Primitive | None = None
    via: Primitive | None = None
    buffers: int | None = None
    subterms = ("fragment",)

    def infer(self) -> Type:
        scalar_of(element_of(self.fragment.type))
        return self.fragment.type


class Fused(Term):
    """A way to compute a tile of `body`, a `Store` of local stages."""

    body: Store
    subterms = ("body",)

    def infer(self) -> Type:
        if not isinstance(self.body, Store):
            raise RiseTypeError(f"{self.keyword}: needs a store of stages")
        return self.body.type


class Fuse(Fused, keyword="fuse"):
    """One unit of that `level` is to compute it, in a way that is still open."""

    level: str | None = None


class Overlap(Fused, keyword="overlap"):
    """A block computes what its tile needs of each stage into shared memory, so neighbouring tiles overlap."""


class Stream(Fused, keyword="stream"):
    """A warp walks `down` its tile with each stage's last rows in registers.

    Each lane has a `run` of points `across` the tile, and takes their neighbours from other lanes by shuffles. The
    outermost lanes only serve those. Rows are loaded `ahead` steps early. If `staged`, results are written through
    shared memory, which joins up runs that are not aligned.
    """

    down: Axis | None
    across: Axis
    staged: bool = False
    run: int | None = None
    ahead: int | None = None


class Bordered(Term, keyword="bordered"):
    """One launch. `interior` gives the box of the array that starts at `corner`, and `whole` gives all around it."""

    corner: tuple[int, ...]
    whole: Term
    interior: Term
    subterms = ("whole", "interior")

    def infer(self) -> Type:
        outer, inner = shape_of(self.whole.type), shape_of(self.interior.type)
        fits = len(self.corner) == len(inner) == len(outer) and min(self.corner, default=0) >= 0
        if not fits or not all(at_most(start + n, m) for start, n, m in zip(self.corner, inner, outer, strict=True)):
            raise RiseTypeError(f"bordered: {self.interior.type} does not lie at {self.corner} in {self.whole.type}")
        expect(self.keyword, "an inner element", element_of(self.interior.type), element_of(self.whole.type))
        return self.whole.type


def is_open(term: Term) -> bool:
    """Whether `term` is a tile that rules have yet to give to single threads or to a primitive."""
    return isinstance(term, Fuse) or isinstance(term, Gen) and term.level != "thread"
