"""Ordinary programs at real sizes, each with a `Goal`. To add one, write it in one of these files under `@workload`.

A peer gets the program as it is written, or its library's own kernel where it has one for the whole job.
"""

from functools import partial

from definition import arrays

# What an H100 sustains in a second: operations in f32, and special functions such as `exp` and `rsqrt`.
SUSTAINED_FLOPS = 60e12
SPECIAL_FUNCTIONS = 4.2e12

# With this deviation, the exponential of a short dot product stays finite in f16.
f16s, bf16s, f32s, f64s = (
    partial(arrays, dtype, deviation=0.5) for dtype in ("float16", "bfloat16", "float32", "float64")
)
