// CUDA's atomic functions. Threads take turns, so plain code is atomic.
#pragma once
#include "machine.h"

#define EMU_UNCHECKED __attribute__((no_sanitize("thread")))

namespace emu {
template <class T> DEVICE T flushed(T x, bool) { return x; }
DEVICE f32 flushed(f32 x, bool global) { return global && __builtin_fabsf(x) < 0x1p-126f ? x * 0 : x; }
}  // namespace emu

// The accesses are not instrumented, since atomics do not race with each other.
#define EMU_ATOMIC(name, result, ...) \
  template <class T> EMU_UNCHECKED T name(T* address, __VA_ARGS__) { \
    static_assert(sizeof(T) >= 4); \
    [[maybe_unused]] const bool global = emu::check_atomic(address, sizeof(T), __builtin_return_address(0)); \
    const T old = *address; \
    *address = result; \
    return old; \
  }

// As on the card, a sum of f32 in global memory has no subnormal numbers.
EMU_ATOMIC(atomicAdd, emu::flushed(emu::flushed(old, global) + emu::flushed(x, global), global), decltype(T()) x)
EMU_ATOMIC(atomicMin, x < old ? x : old, decltype(T()) x)
EMU_ATOMIC(atomicMax, x > old ? x : old, decltype(T()) x)
EMU_ATOMIC(atomicAnd, old & x, decltype(T()) x)
EMU_ATOMIC(atomicOr, old | x, decltype(T()) x)
EMU_ATOMIC(atomicXor, old ^ x, decltype(T()) x)
EMU_ATOMIC(atomicCAS, old == expected ? wanted : old, decltype(T()) expected, decltype(T()) wanted)
