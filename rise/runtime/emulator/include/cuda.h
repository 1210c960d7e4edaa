// The part of CUDA C++ that kernels use, for the host. It includes no standard header, so that it compiles quickly.
#pragma once
#include "machine.h"

#define __global__ __attribute__((noinline))
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __grid_constant__

namespace emu {
struct Index { u32 x; };
}
#define threadIdx (emu::Index{emu::thread_index()})
#define blockIdx (emu::Index{emu::block_index()})
#define blockDim (emu::Index{emu::thread_count()})
#define gridDim (emu::Index{emu::block_count()})

DEVICE void __syncthreads() { emu::sync_block(); }
DEVICE void __syncwarp() { emu::sync_warp(); }
DEVICE void __threadfence() { asm volatile("" ::: "memory"); }

DEVICE u64 __shfl_sync(u32 mask, u64 word, int lane) { return emu::shuffle(mask, word, lane & 31); }
DEVICE u64 __shfl_xor_sync(u32 mask, u64 word, int bits) { return emu::shuffle(mask, word, (threadIdx.x ^ bits) & 31); }
DEVICE u64 __shfl_up_sync(u32 mask, u64 word, u32 by) { return emu::shuffle(mask, word, threadIdx.x % 32 - by % 32); }
DEVICE u64 __shfl_down_sync(u32 mask, u64 word, u32 by) { return emu::shuffle(mask, word, threadIdx.x % 32 + by % 32); }
DEVICE u32 __ballot_sync(u32 mask, int vote) { return emu::ballot(mask, vote); }
DEVICE int __ffs(int bits) { return __builtin_ffs(bits); }

// The promise is checked.
#define __builtin_assume_aligned emu::assume_aligned
namespace emu {
DEVICE void* assume_aligned(const void* pointer, int bytes) {
  if (u64(pointer) % bytes) misaligned(pointer, bytes);
  return (void*)pointer;
}
}  // namespace emu

// CUDA's overloads and no more, so that a call which nvcc finds ambiguous is ambiguous here.
#define EMU_MIN_MAX(R, A, B) \
  DEVICE R min(A a, B b) { return R(a) < R(b) ? a : b; } \
  DEVICE R max(A a, B b) { return R(a) > R(b) ? a : b; }
#define EMU_WIDTH(I, U) EMU_MIN_MAX(I, I, I) EMU_MIN_MAX(U, U, U) EMU_MIN_MAX(U, I, U) EMU_MIN_MAX(U, U, I)
EMU_WIDTH(i32, u32) EMU_WIDTH(i64, u64)

#define EMU_UNARY(name) extern "C" f32 name##f(f32); extern "C" f64 name(f64);
#define EMU_BINARY(name) extern "C" f32 name##f(f32, f32); extern "C" f64 name(f64, f64);
EMU_UNARY(fabs) EMU_UNARY(floor) EMU_UNARY(ceil) EMU_UNARY(trunc) EMU_UNARY(rint) EMU_UNARY(sqrt) EMU_UNARY(cbrt)
EMU_UNARY(exp) EMU_UNARY(exp2) EMU_UNARY(expm1) EMU_UNARY(log) EMU_UNARY(log2) EMU_UNARY(log10) EMU_UNARY(log1p)
EMU_UNARY(sin) EMU_UNARY(cos) EMU_UNARY(tan) EMU_UNARY(asin) EMU_UNARY(acos) EMU_UNARY(atan) EMU_UNARY(erf)
EMU_UNARY(sinh) EMU_UNARY(cosh) EMU_UNARY(tanh) EMU_UNARY(asinh) EMU_UNARY(acosh) EMU_UNARY(atanh)
EMU_BINARY(fmin) EMU_BINARY(fmax) EMU_BINARY(fmod) EMU_BINARY(pow) EMU_BINARY(atan2) EMU_BINARY(hypot)
EMU_BINARY(nextafter) EMU_BINARY(copysign)
extern "C" {
f32 fmaf(f32, f32, f32);
f64 fma(f64, f64, f64);
f32 ldexpf(f32, int);
f64 ldexp(f64, int);
f64 frexp(f64, int*);
}
#define EMU_ROUNDED(name, symbol) \
  DEVICE f32 __f##name##_rn(f32 a, f32 b) { return a symbol b; } \
  DEVICE f64 __d##name##_rn(f64 a, f64 b) { return a symbol b; }
EMU_ROUNDED(add, +) EMU_ROUNDED(sub, -) EMU_ROUNDED(mul, *)
DEVICE f32 rsqrtf(f32 x) { return 1 / sqrtf(x); }
DEVICE f64 rsqrt(f64 x) { return 1 / sqrt(x); }

// The overloads that the prelude's templates use.
DEVICE f32 fabs(f32 x) { return fabsf(x); }
DEVICE f32 floor(f32 x) { return floorf(x); }
DEVICE f32 fmod(f32 a, f32 b) { return fmodf(a, b); }
DEVICE f32 copysign(f32 a, f32 b) { return copysignf(a, b); }
DEVICE f32 frexp(f32 x, int* exponent) { return __builtin_frexpf(x, exponent); }

namespace emu {
// One argument of a launch, which takes the type of the kernel's parameter.
template <int BYTES> struct Argument {
  const void* value;
  template <class T> DEVICE operator T() const {
    static_assert(sizeof(T) == BYTES, "the plan and the kernel disagree on the size of a parameter");
    return *(const T*)value;
  }
};
}  // namespace emu
