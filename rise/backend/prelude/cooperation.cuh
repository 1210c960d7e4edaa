// A scalar in the 32 or 64 bits that shuffles and atomics work on, and back.
template <class T> DEVICE auto to_word(T x) { return 0u + bit_cast<typename Bits<sizeof(T)>::type>(x); }
template <class T> DEVICE T from_word(u64 word) { return bit_cast<T>(typename Bits<sizeof(T)>::type(word)); }

template <class T> DEVICE T shuffle_xor(T x, int mask) { return from_word<T>(__shfl_xor_sync(~0u, to_word(x), mask)); }

template <class T> DEVICE T shuffle_down(T x, int by) { return from_word<T>(__shfl_down_sync(~0u, to_word(x), by)); }

template <class T> DEVICE T shuffle_up(T x, int by) { return from_word<T>(__shfl_up_sync(~0u, to_word(x), by)); }

template <class T> DEVICE T shuffle_from(T x, int lane) { return from_word<T>(__shfl_sync(~0u, to_word(x), lane)); }

// Replaces *address by f(*address). A narrow value is swapped with the rest of its word.
template <class T, class F> DEVICE void atomic_update(T* address, F f) {
  typedef decltype(to_word(*address)) Word;
  const int offset = sizeof(T) < 4 ? u64(address) % 4 : 0, shift = 8 * offset;
  const Word others = ~(Word(-1) >> 8 * (sizeof(Word) - sizeof(T)) << shift);
  Word expected, found = to_word(*address) << shift;
  do {
    expected = found;
    const Word updated = to_word<T>(f(from_word<T>(expected >> shift))) << shift;
    found = atomicCAS((Word*)((u8*)address - offset), expected, (expected & others) | updated);
  } while (found != expected);
}

// Returns the old value. CUDA's own sum for f32 flushes subnormal numbers to zero in global memory.
template <class T> DEVICE T atomic_add(T* address, decltype(T()) x) { return atomicAdd(address, x); }
template <> DEVICE i64 atomic_add(i64* address, i64 x) { return i64(atomicAdd((u64*)address, u64(x))); }

// A wgmma operand in shared memory, with the 128-byte swizzle. `stride_bytes` steps over 8 rows of 128 bytes, and
// `leading_bytes` to the next panel of an MN-major operand. It starts `chunks` times 16 bytes past `address`.
DEVICE u64 matrix_descriptor(u32 address, u32 leading_bytes, u32 stride_bytes, u32 chunks = 0) {
  const u32 low = ((address & 0x3ffff) >> 4 | leading_bytes >> 4 << 16) + chunks;
  return low | u64(stride_bytes >> 4) << 32 | 1ull << 62;
}
