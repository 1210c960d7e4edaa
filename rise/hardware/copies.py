"""The instructions that move data."""

from __future__ import annotations

from rise.hardware.declarations import BoxCopy, ChunkCopy, Group, MatrixCopy
from rise.hardware.tensor_cores import COLUMN_WORDS, ROW_PAIRS, ROW_WORDS

CP_ASYNC = ChunkCopy(
    name="cp_async",
    generations=range(80, 1000),
    cuda="cp_async_16({shared}, {source}, {bytes});",
    group=Group(commit="cp_async_commit();", wait="cp_async_wait<{pending}>();"),
)

TMA = BoxCopy(
    name="tma",
    generations=(90,),
    load="tma_load({shared}, &{map}, {barrier}, {coordinates});",
    multicast="tma_multicast({shared}, &{map}, {barrier}, {blocks}, {coordinates});",
    store="tma_store(&{map}, {shared}, {coordinates});",
    group=Group(commit="tma_store_commit();", wait="tma_store_wait_read<{pending}>();"),
    rank=5,
    longest=256,
)

LDMATRIX = MatrixCopy(
    name="ldmatrix",
    generations=range(80, 1000),
    cuda="ldmatrix<{count}, {transposed}>({registers}, {shared});",
    layouts=(*ROW_WORDS.values(), *COLUMN_WORDS.values()),
    loads=True,
)

STMATRIX = MatrixCopy(
    name="stmatrix",
    generations=range(90, 1000),
    cuda="stmatrix({shared}, {registers});",
    layouts=(ROW_PAIRS,),
    loads=False,
)
