"""Every workload, by a name such as `table/harris`, and choosing among them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from definition import DTYPES, Workload
from per_library import PER_LIBRARY
from pipelines import PIPELINES
from programs.fused import FUSED
from programs.loops import LOOPS
from programs.search import SEARCH
from sweeps import ARRAYS, PRODUCTS
from workloads import WORKLOADS, gemm

_PRODUCT = re.compile(r"([1-9]\d*),([1-9]\d*),([1-9]\d*)(?:,(f16|bf16|f32|f64)(?:,([NT]{2}))?)?", re.ASCII)


def product_of(text: str) -> Workload:
    """From `M,N,K`, perhaps with a type and which operands are transposed: `512,1024,768,bf16,NT`."""
    found = _PRODUCT.fullmatch(text)
    assert found, text
    return gemm(int(found[1]), int(found[2]), int(found[3]), DTYPES[found[4] or "f16"], found[5] or "NN")


GROUPS: dict[str, dict[str, Workload]] = {
    "table": WORKLOADS,
    "fused": FUSED,
    "search": SEARCH,
    "loops": LOOPS,
    "types": PER_LIBRARY,
    "pipelines": PIPELINES,
    "products": {text: product_of(text) for text in PRODUCTS},
    "arrays": ARRAYS,
}
PROGRAM_GROUPS = ("fused", "search", "loops")


def names_in(*groups: str) -> list[str]:
    return [f"{group}/{name}" for group in groups for name in GROUPS[group]]


def workload_named(name: str) -> Workload:
    group, own = name.split("/")
    return product_of(own) if group == "products" else GROUPS[group][own]


def products_in(words: Iterable[str]) -> list[str]:
    """The names of the products that words give by their shapes."""
    return [f"products/{word}" for word in words if _PRODUCT.fullmatch(word)]


def matches(name: str, word: str) -> bool:
    """A word is a whole name or a piece between its slashes, and may have wildcards."""
    return any(fnmatchcase(piece, word) for piece in (name, *name.split("/")))
