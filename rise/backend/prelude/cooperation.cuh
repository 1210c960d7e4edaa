// A scalar in the 32 or 64 bits that shuffles and atomics work on, and back.
template <class T> DEVICE auto to_word(T x) { return 0u + bit_cast<typename Bits<sizeof(T)>::type>(x); }
template <class T> DEVICE T from_word(u64 word) { return bit_cast<T>(typename Bits<sizeof(T)>::type(word)); }

template <class T> DEVICE T shuffle_xor(T x, int mask) { return from_word<T>(__shfl_xor_sync(~0u, to_word(x), mask)); }

template <class T> DEVICE T shuffle_down(T x, int by) { return from_word<T>(__shfl_down_sync(~0u, to_word(x), by)); }

template <class T> DEVICE T shuffle_up(T x, int by) { return from_word<T>(__shfl_up_sync(~0u, to_word(x), by)); }

template <class T> DEVICE T shuffle_from(T x, int lane) { return from_word<T>(__shfl_sync(~0u, to_word(x), lane)); }

// A wgmma operand in shared memory, with the 128-byte swizzle. `stride_bytes` steps over 8 rows of 128 bytes, and
// `leading_bytes` to the next panel of an MN-major operand. It starts `chunks` times 16 bytes past `address`.
DEVICE u64 matrix_descriptor(u32 address, u32 leading_bytes, u32 stride_bytes, u32 chunks = 0) {
  const u32 low = ((address & 0x3ffff) >> 4 | leading_bytes >> 4 << 16) + chunks;
  return low | u64(stride_bytes >> 4) << 32 | 1ull << 62;
}
