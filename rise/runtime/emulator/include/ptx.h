// Host bodies for the prelude's wrappers of PTX.
#pragma once
#include "atomics.h"
#include "cuda.h"

// Without branches, so that a contraction's loop is vectorised. Scaling by 2^112 moves the exponent's bias.
DEVICE f32 to_f32(f16 x) {
  const i32 magnitude = x.bits & 0x7fff, not_finite = (0x7bff - magnitude) >> 31 & 0x7f800000;
  const f32 scaled = bit_cast<f32>(magnitude << 13) * 0x1p112f;
  return bit_cast<f32>(bit_cast<i32>(scaled) | not_finite | (x.bits & 0x8000u) << 16);
}
DEVICE f32 to_f32(bf16 x) { return bit_cast<f32>(u32(x.bits) << 16); }
DEVICE f16 to_f16(f32 x) { return {emu::f16_bits(x)}; }
DEVICE bf16 to_bf16(f32 x) { return {emu::bf16_bits(x)}; }
template <class Int> DEVICE i16 wrap_i16(Int x) { return i16(x); }
template <class Int> DEVICE Int isolated(Int x) { return x; }
DEVICE f32 exp2_flushed(f32 x) { return x < -126 ? 0 : __builtin_exp2f(x); }
template <class Half> DEVICE u32 pack(Half low, Half high) { return low.bits | u32(high.bits) << 16; }

// As on the card, -0 is less than +0.
inline f32 minimum_f32(f32 a, f32 b) { return a < b || a != a || (a == b && bit_cast<i32>(a) < 0) ? a : b; }
inline f32 maximum_f32(f32 a, f32 b) { return a > b || a != a || (a == b && bit_cast<i32>(b) < 0) ? a : b; }

// f32 has more than twice the digits of either half type, so rounding twice does no harm. Only the outer function
// is inlined: long kernels then compile quickly, and a struct read as an argument is still instrumented.
#define EMU_HALF_OPERATION(name, H, result) \
  inline u16 emu_##name##_##H(u16 left, u16 right) { \
    const f32 a = to_f32(H{left}), b = to_f32(H{right}); \
    return to_##H(result).bits; \
  } \
  DEVICE H name##_##H(H a, H b) { return {emu_##name##_##H(a.bits, b.bits)}; }
#define EMU_HALF(H) \
  EMU_HALF_OPERATION(add, H, a + b) \
  EMU_HALF_OPERATION(subtract, H, a - b) \
  EMU_HALF_OPERATION(multiply, H, a * b) \
  EMU_HALF_OPERATION(minimum, H, minimum_f32(a, b)) \
  EMU_HALF_OPERATION(maximum, H, maximum_f32(a, b))
EMU_HALF(f16) EMU_HALF(bf16)
DEVICE bool at_most_f16(f16 a, f16 b) { return to_f32(a) <= to_f32(b); }

// A vector moves in one access of its full width, even if only some of the elements are used.
template <int N, class T> DEVICE Vec<T, N> load_vector(const T* address) {
  if (u64(address) % sizeof(typename Bits<sizeof(T) * N>::type)) emu::misaligned(address, sizeof(T) * N);
  typedef u8 Whole __attribute__((vector_size(sizeof(T) * N)));
  return bit_cast<Vec<T, N>>(*(const Whole*)address);
}
template <int N, class T> DEVICE void store_vector(T* address, Vec<T, N> value) {
  if (u64(address) % sizeof(typename Bits<sizeof(T) * N>::type)) emu::misaligned(address, sizeof(T) * N);
  typedef u8 Whole __attribute__((vector_size(sizeof(T) * N)));
  *(Whole*)address = bit_cast<Whole>(value);
}

template <class Word> DEVICE Word load_relaxed(Word* address) { return atomicOr(address, 0); }

DEVICE u8* shared_memory() { return emu::shared_memory(); }
DEVICE u32 shared_address(const void* pointer) { return emu::shared_address(pointer); }
DEVICE void async_proxy_fence() { emu::async_proxy_fence(); }

DEVICE void named_barrier(int id, int threads) { emu::sync_named(id, threads); }
DEVICE bool elect_one() { return threadIdx.x % 32 == 0; }
DEVICE void await_earlier_kernels() {}
DEVICE void cluster_sync() { emu::sync_cluster(); }
DEVICE void barrier_init(u32 bar, u32 count) { emu::barrier_init(bar, count); }
DEVICE void barrier_init_fence() {}
DEVICE void barrier_expect(u32 bar, u32 bytes) { emu::barrier_arrive(bar, emu::block_rank(), bytes); }
DEVICE void barrier_arrive(u32 bar) { emu::barrier_arrive(bar, emu::block_rank(), 0); }
DEVICE void barrier_arrive_at(u32 bar, u32 block_rank) { emu::barrier_arrive(bar, block_rank, 0); }
DEVICE void barrier_wait(u32 bar, u32 parity) { emu::barrier_wait(bar, parity); }

DEVICE void cp_async_16(u32 dst, const void* src, int valid_bytes) { emu::cp_async(dst, src, valid_bytes); }
DEVICE void cp_async_commit() { emu::cp_async_commit(); }
template <int PENDING> DEVICE void cp_async_wait() { emu::cp_async_wait(PENDING); }

DEVICE void prefetch_tensor_map(const TensorMap*) {}
template <class... C> DEVICE void tma_multicast(u32 dst, const TensorMap* map, u32 bar, u16 mask, C... coordinates) {
  const int corner[] = {int(coordinates)...};
  emu::tma_load(dst, map, bar, mask, sizeof...(C), corner);
}
template <class... C> DEVICE void tma_load(u32 dst, const TensorMap* map, u32 bar, C... coordinates) {
  tma_multicast(dst, map, bar, 1 << emu::block_rank(), coordinates...);
}
template <class... C> DEVICE void tma_store(const TensorMap* map, u32 src, C... coordinates) {
  const int corner[] = {int(coordinates)...};
  emu::tma_store(map, src, sizeof...(C), corner);
}
DEVICE void tma_store_commit() { emu::tma_store_commit(); }
template <int PENDING> DEVICE void tma_store_wait_read() { emu::tma_store_wait(PENDING, false); }
template <int PENDING> DEVICE void tma_store_wait() { emu::tma_store_wait(PENDING, true); }

template <int COUNT, bool TRANSPOSE> DEVICE void ldmatrix(u32* registers, u32 address) {
  static_assert(COUNT == 1 || COUNT == 2 || COUNT == 4);
  emu::load_matrices(registers, address, COUNT, TRANSPOSE);
}
DEVICE void stmatrix(u32 address, u32 r0, u32 r1, u32 r2, u32 r3) {
  const u32 registers[] = {r0, r1, r2, r3};
  emu::store_matrices(registers, address);
}

DEVICE void wgmma_fence() { emu::wgmma_fence(); }
DEVICE void wgmma_commit() { emu::wgmma_commit(); }
template <int PENDING> DEVICE void wgmma_wait() { emu::wgmma_wait(PENDING); }
template <class Word> DEVICE void pin(Word&) {}

template <int COUNT> DEVICE void claim_registers() {
  static_assert(COUNT >= 24 && COUNT <= 256 && COUNT % 8 == 0);
  emu::set_register_count();
}
template <int COUNT> DEVICE void release_registers() { claim_registers<COUNT>(); }
