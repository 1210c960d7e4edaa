"""Translates `map_blocks`: one CUDA kernel, and its launch."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from rise.backend.check.frame import Frame
from rise.backend.check.patterns import PRODUCER_THREADS, frames, starting_registers
from rise.backend.emit.as_matrix import as_matrix
from rise.backend.emit.expressions import Expressions
from rise.backend.emit.fragment_reductions import reduce_fragment
from rise.backend.emit.kernel import Kernel, Module, Scope
from rise.backend.emit.negation import may_negate
from rise.backend.emit.pipelines import Ring, chunk_groups, finish_producing, produce, store_shared
from rise.backend.emit.sinks import GlobalSink, MovedSink, Sink
from rise.backend.emit.tally import Among, Tally
from rise.backend.emit.tiles import write_tile
from rise.backend.emit.units import block_count, cluster_shape, each_block_tile
from rise.backend.plan import Launch, TensorMap
from rise.hardware.targets import Target
from rise.ir.indexed import Store
from rise.ir.lowered import AsMatrix, Bordered, MapBlocks, Mma, Pipeline, ReduceFragment
from rise.ir.sizes import Size
from rise.ir.terms import Var
from rise.ir.traverse import postorder

# A producer needs more if its threads work out the address of each chunk.
PRODUCER_REGISTERS, GATHERER_REGISTERS, MOST_CONSUMER_REGISTERS = 40, 56, 232


class Survey(NamedTuple):
    term: MapBlocks | Bordered
    frame: Frame
    threads: int
    """Without a producer's."""
    tally: Tally


def consumer_registers(target: Target, threads: int, resident: int, kept: int = PRODUCER_REGISTERS) -> int:
    """How many registers each of `threads` can have, when a producer gives up what it does not need."""
    share = starting_registers(target, threads + PRODUCER_THREADS, max(resident, 1))
    spare = (share - kept) * PRODUCER_THREADS // threads
    return min((share + spare) // 8 * 8, MOST_CONSUMER_REGISTERS)


def launch(
    module: Module,
    name: str,
    whole: MapBlocks | Bordered,
    frame: Frame,
    sink: Callable[[Kernel], Sink],
    is_one_of_several: bool,
    chain: Var | None,
) -> tuple[str, Launch, Survey]:
    """The kernel's text, its entry in the plan, and its survey. `chain` is zeroed memory for chained blocks."""
    term, parts = whole.interior if isinstance(whole, Bordered) else whole, list(postorder(whole))
    assert isinstance(term, MapBlocks)
    pipeline = next((part for part in parts if isinstance(part, Pipeline) and part.producer), None)
    by_warps = pipeline is not None or any(isinstance(part, Mma) for part in parts)
    kernel = Kernel(module, term.threads or 0, by_warps, chain)
    kernel.negates = may_negate(parts)
    blocks, scope = math.prod(cluster_shape(term)), Scope(frame)
    count = block_count(term, frame.target.multiprocessors)
    if isinstance(whole, Bordered):
        count += _bordered(kernel, whole, frame, sink(kernel))
    elif pipeline is None:
        _compute(kernel, term, scope, sink(kernel))
    else:
        _specialised(kernel, term, pipeline, scope, sink(kernel))
    early = frame.target.overlaps_launches and (is_one_of_several or kernel.has_producer)
    kernel.setup.line(*kernel.alignments())
    kernel.setup.line(*["await_earlier_kernels();"] * early)
    head = ["  u8* const smem = shared_memory();", "  const u32 smem_address = shared_address(smem);"]
    body = "\n".join([*head * bool(kernel.shared_bytes), *kernel.setup.lines, *kernel.code.used_lines()])
    # Loads through a restricted pointer may be moved above the wait of a kernel that starts early.
    declarations = kernel.declarations(body, restricted=not early)
    threads = kernel.threads + PRODUCER_THREADS * kernel.has_producer
    bounds = f"{threads}, {term.resident}" if term.resident else f"{threads}{', 1' * kernel.has_producer}"
    cluster = f" __cluster_dims__({blocks}, 1, 1)" * (blocks > 1)
    parameters = ",\n    ".join(declarations.values())
    text = (
        f'extern "C" __global__ void __launch_bounds__({bounds}){cluster} {name}(\n    {parameters}) {{\n{body}\n}}\n'
    )
    resources = threads, kernel.shared_bytes, tuple(declarations), blocks
    return (
        text,
        Launch(name, count, *resources, kernel.synchronises, early),
        Survey(whole, frame, kernel.threads, kernel.code.tally),
    )


def _bordered(kernel: Kernel, term: Bordered, frame: Frame, sink: Sink) -> Size:
    """The border's blocks come first, as they are slow for their size. Gives their count."""
    (around, _), (border, interior) = frames(term, frame), term.children
    assert around is not None and isinstance(border, MapBlocks) and isinstance(interior, MapBlocks)
    count = block_count(border, frame.target.multiprocessors, around.hole)
    with kernel.code.block(f"if (blockIdx.x < {count})"):
        _compute(kernel, border, Scope(around), sink)
    # No block does both, so they can use the same shared memory.
    used, kernel.shared_top = kernel.shared_top, 0
    with kernel.code.otherwise():
        _compute(
            kernel,
            interior,
            Scope(frame),
            MovedSink(sink, lambda place: [at + start for at, start in zip(place, term.corner, strict=True)]),
            f"blockIdx.x - {count}",
        )
    kernel.shared_top = max(kernel.shared_top, used)
    return count


def _compute(kernel: Kernel, term: MapBlocks, scope: Scope, sink: Sink, index: str = "blockIdx.x") -> None:
    sink.begin()
    with each_block_tile(kernel, term, scope, index) as block:
        match term.body:
            case AsMatrix():
                assert isinstance(sink, GlobalSink)
                as_matrix(term.body, block, sink)
            case ReduceFragment():
                reduce_fragment(term.body, block, sink)
            case Store(body=body):
                write_tile(body, store_shared(kernel, term.body, block, again=bool(term.resident)), sink)
            case _:
                write_tile(term.body, block, sink)
    sink.end(Expressions(kernel, scope, {}))
    kernel.code.line(*(line.strip() for line in kernel.cleanup.lines))


def _specialised(kernel: Kernel, term: MapBlocks, pipeline: Pipeline, scope: Scope, sink: Sink) -> None:
    """The producer and the consumers each walk the block's tiles, and meet only at the ring's barriers."""
    code, ring, target = kernel.code, Ring(pipeline.stages or 0), scope.frame.target
    kernel.has_producer, producer = True, f"if (warp == {kernel.threads // 32} && elect_one())"
    code.names.taken |= {"stage", "phase", "barriers", "unannounced"}
    blocks = math.prod(cluster_shape(term))
    gathers = bool(chunk_groups(pipeline))
    kept = GATHERER_REGISTERS if gathers else PRODUCER_REGISTERS
    registers = consumer_registers(target, kernel.threads, term.resident or 0, kept)
    scarce = (term.resident or 1) * (kernel.threads + PRODUCER_THREADS) * registers > target.registers
    trades = scarce and kernel.threads % PRODUCER_THREADS == 0
    code.line("int stage = 0, phase = 0;")
    with code.block(f"if (warp >= {kernel.threads // 32})"):
        code.line(*[f"release_registers<{kept}>();"] * trades, *["int unannounced = 0;"] * gathers)
        warps = Among("warps", PRODUCER_THREADS // 32 if gathers else 1)
        with (
            code.tally.inside(warps),
            code.block("" if gathers else producer),
            each_block_tile(kernel, term, scope) as block,
        ):
            produce(kernel, term.body, block)
        finish_producing(kernel, pipeline)
    with code.otherwise():
        code.line(*[f"claim_registers<{registers}>();"] * trades)
        _compute(kernel, term, scope, sink)
    setup = kernel.setup
    setup.line(f"const u32 barriers = smem_address + {kernel.shared_top};")
    with setup.block(producer):
        maps = (name for parameter, name in kernel.parameters.items() if isinstance(parameter, TensorMap))
        setup.line(*(f"prefetch_tensor_map(&{name});" for name in maps))
        with setup.loop("s", ring.stages, unroll=0) as stage:
            setup.line(f"barrier_init({ring.full(stage)}, {1 + gathers * PRODUCER_THREADS // 32});")
            setup.line(f"barrier_init({ring.empty(stage)}, {kernel.threads // 32 * blocks});")
        setup.line("barrier_init_fence();")
    setup.line("cluster_sync();" if blocks > 1 else "__syncthreads();")
    if blocks > 1:
        code.line("cluster_sync();  // A block must outlive the copies and arrivals that others send to it.")
