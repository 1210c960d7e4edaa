// What the host body of a contraction primitive is written with.
// A is rows x depth, B is depth x columns, and C is rows x columns.
#pragma once
#include "machine.h"

namespace emu {

// Each thread holds `slots` elements, packed in order. `thread` counts from the start of the warp or warpgroup.
template <class T> DEVICE Operand in_registers(const void* registers, int slots, Position (*position)(int, int)) {
  return {sizeof(T), registers, slots, position, 0, false};
}

// A wgmma descriptor's matrix: MN-major if `transposed`, else K-major. Elements of f32 are cut down to tf32.
template <class T> DEVICE Operand in_shared(u64 descriptor, bool transposed) {
  return {sizeof(T), nullptr, 0, nullptr, descriptor, transposed};
}

// The compiler inlines `term` only into a function that is instrumented as it is. So this one works on local
// arrays, whose accesses are not instrumented, and its loop can be vectorised.
template <class A, class B, class Acc, class Term>
__attribute__((no_sanitize("bounds")))
void add_products(const void* a_dense, const void* b_dense, void* c_dense, int m, int n, int k) {
  __attribute__((uninitialized)) A a[MOST_ROWS * MOST_DEPTH];
  __attribute__((uninitialized)) B b[MOST_DEPTH * MOST_COLUMNS];
  __attribute__((uninitialized)) Acc c[MOST_ROWS * MOST_COLUMNS];
  __builtin_memcpy(a, a_dense, m * k * sizeof(A));
  __builtin_memcpy(b, b_dense, k * n * sizeof(B));
  __builtin_memcpy(c, c_dense, m * n * sizeof(Acc));
  const Term term = __builtin_bit_cast(Term, char());
  for (long column = 0; column < n; column += 8)
    for (long depth = 0; depth < k; depth++)
      for (long row = 0; row < m; row++)
#pragma omp simd
        for (long j = 0; j < 8; j++) c[row * n + column + j] += term(a[row * k + depth], b[depth * n + column + j]);
  __builtin_memcpy(c_dense, c, m * n * sizeof(Acc));
}

// Adds `term(A[i][k], B[k][j])` over k to C[i][j], or to zero; integers wrap. Each of the `threads` threads calls it.
// An asynchronous one joins the wgmma group, and reads and writes C's registers at `wgmma_wait`.
// Saved kernels call it, so its parameters are part of their format.
template <class A, class Acc, class B = A, class Term>
DEVICE void contract(int threads, int m, int n, int k, Operand a, Operand b, Operand c, bool accumulate,
                     bool asynchronous, Term term) {
  static_assert(__is_empty(Term), "the element function must be a lambda that captures nothing");
  contract(threads, {m, n, k, a, b, c, accumulate, asynchronous, add_products<A, B, Acc, Term>});
}

}  // namespace emu
