"""Programs that update arrays in place, and loops whose steps depend on each other."""

from __future__ import annotations

from typing import Any

from definition import Argument, Goal, Workload, table_of
from spellings import cast, f32, fold, is_jax, is_torch

from programs import SPECIAL_FUNCTIONS, bf16s, f32s, f64s

LOOPS: dict[str, Workload] = {}
workload = table_of(LOOPS)

# The least time between dependent steps: within a block, and across the card.
BLOCK_STEP_SECONDS, CARD_STEP_SECONDS = 0.25e-6, 2e-6
# torch.compile would write out every step of a long loop.
WITH_LOOPS = ("torch", "jax")


@workload(
    [*bf16s((524288, 8, 128), (32, 8, 128)), Argument("int32", (32,), below=524288)],
    2 * CARD_STEP_SECONDS,
    goal=Goal(launches=2, within=2),
    small={524288: 99, 128: 16, 32: 4},
    tolerance=0,
    peers=("torch", "torch.compile"),  # JAX would copy the cache
    bytes_moved=2**17,
)
def append_to_cache(xp: Any, cache: Any, rows: Any, slots: Any) -> None:
    cache[slots] = rows


@workload(
    f32s((64, 64), (10000, 64)),
    10000 * BLOCK_STEP_SECONDS,
    goal=Goal(launches=2, within=2),
    small={64: 24, 10000: 50},
    peers=WITH_LOOPS,
)
def viterbi(xp: Any, moves: Any, emissions: Any) -> Any:
    """The score of the best path to each state."""
    return fold(xp, lambda best, seen: xp.amax(best[:, None] + moves, 0) + seen, emissions[1:], emissions[0])


@workload(f32s((4096, 4096)), 4000 * BLOCK_STEP_SECONDS, goal=Goal(within=2), small={4096: 40}, peers=WITH_LOOPS)
def row_recurrence(xp: Any, a: Any) -> Any:
    if is_jax(xp):
        from jax import lax

        return lax.scan(lambda above, row: (row + above / 2,) * 2, xp.zeros_like(a[0]), a)[1]
    for row in range(1, len(a)):
        a[row] += a[row - 1] / 2
    return None


# Each step goes over the 16 MB of distances, in L2.
@workload(f32s((2048, 2048)), 2048 * 8e-6, goal=Goal(launches=4100, within=2), small={2048: 33}, peers=WITH_LOOPS)
def shortest_paths(xp: Any, lengths: Any) -> Any:
    """Floyd and Warshall's algorithm."""
    stops = range(len(lengths)) if is_torch(xp) else xp.arange(len(lengths))
    return fold(xp, lambda known, via: xp.minimum(known, known[:, via][:, None] + known[via]), stops, abs(lengths))


@workload(
    f64s((8192, 8192), (8192,)),
    8192 * CARD_STEP_SECONDS,
    goal=Goal(launches=8200, within=2),
    small={8192: 30},
    tolerance=1e-8,
)
def triangular_solve(xp: Any, lower: Any, x: Any) -> Any:
    """Forward substitution. The diagonal is kept away from zero."""
    if not (is_torch(xp) or is_jax(xp)):
        for row in range(len(x)):
            x[row] = (x[row] - lower[row, :row] @ x[:row]) / (4 + abs(lower[row, row]))
        return None
    matrix = xp.tril(lower, -1) + xp.diag(4 + abs(lower.diagonal()))
    if is_jax(xp):
        from jax.scipy.linalg import solve_triangular

        return lower, solve_triangular(matrix, x, lower=True)
    x[:] = xp.linalg.solve_triangular(matrix, x[:, None], upper=False)[:, 0]
    return None


def neighbours_mean(grid: Any) -> Any:
    return (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4


@workload(
    f32s((4096, 4096)) * 2,
    goal=Goal(launches=520, within=2),
    small={4096: 40},
    peers=WITH_LOOPS,
    bytes_moved=500 * 3 * 2**26,  # at four steps in a pass
)
def time_stepping(xp: Any, a: Any, b: Any) -> Any:
    """Jacobi steps between two grids, whose borders stay as they are."""
    rounds = 1000 if len(a) > 100 else 7
    if is_jax(xp):
        from jax import lax

        def there_and_back(_: Any, grids: tuple[Any, Any]) -> tuple[Any, Any]:
            b = grids[1].at[1:-1, 1:-1].set(neighbours_mean(grids[0]))
            return grids[0].at[1:-1, 1:-1].set(neighbours_mean(b)), b

        return lax.fori_loop(0, rounds, there_and_back, (a, b))
    for _ in range(rounds):
        b[1:-1, 1:-1] = neighbours_mean(a)
        a[1:-1, 1:-1] = neighbours_mean(b)
    return None


def selective_steps(xp: Any, x: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
    """One token after another, since the states of all of them take 17 GB."""

    def step(state: Any, token: Any) -> tuple[Any, Any]:
        x, dt, b, c = token
        state = state * xp.exp(-abs(dt[..., None] * a)) + (dt * x)[..., None] * b[:, None]
        return state, (state * c[:, None]).sum(-1)

    tokens = [f32(xp, array).swapaxes(0, 1) for array in (x, dt, b, c)]
    state = xp.zeros_like(dt[:, 0, :, None] * a)
    if is_jax(xp):
        from jax import lax

        return lax.scan(step, state, tokens)[1].swapaxes(0, 1)
    outputs = []
    for token in zip(*tokens, strict=True):
        state, output = step(state, token)
        outputs.append(output)
    return xp.stack(outputs, 1)


@workload(
    [*bf16s((8, 4096, 4096)), *f32s((8, 4096, 4096), (4096, 16)), *bf16s((8, 4096, 16)) * 2],
    2**31 / SPECIAL_FUNCTIONS,
    goal=Goal(within=2),
    small={8: 2, 4096: 40},
    peers=WITH_LOOPS,
)
def selective_scan(xp: Any, x: Any, dt: Any, a: Any, b: Any, c: Any) -> Any:
    """Mamba's recurrence: each channel of each sequence has 16 states, which decay and are driven by the input."""
    if is_torch(xp) or is_jax(xp):
        return cast(xp, selective_steps(xp, x, dt, a, b, c), "bfloat16")

    def then(first: Any, second: Any) -> Any:
        return first[0] * second[0], first[1] * second[0] + second[1]

    def over_time(decays: Any, drives: Any) -> Any:
        return xp.unzip(xp.scan(then, xp.zip(decays, drives), (1, 0)))[1]

    decays = xp.exp(-abs(dt[..., None] * a))
    drives = (dt * f32(xp, x))[..., None] * f32(xp, b)[:, :, None]
    states = xp.map(over_time, xp.moveaxis(decays, 1, 3), xp.moveaxis(drives, 1, 3), depth=3)
    return cast(xp, (xp.moveaxis(states, 3, 1) * f32(xp, c)[:, :, None]).sum(-1), "bfloat16")
