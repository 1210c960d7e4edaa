// Replaces *address by f(*address), unless that changes nothing. A narrow value is swapped with the rest of its word.
template <class T, class F> DEVICE void atomic_update(T* address, F f) {
  typedef decltype(to_word(*address)) Word;
  const int offset = sizeof(T) < 4 ? u64(address) % 4 : 0, shift = 8 * offset;
  const Word others = ~(Word(-1) >> 8 * (sizeof(Word) - sizeof(T)) << shift);
  Word* const word = (Word*)((u8*)address - offset);
  Word expected, found = load_relaxed(word);
  do {
    expected = found;
    const Word updated = (expected & others) | to_word<T>(f(from_word<T>(expected >> shift))) << shift;
    if (updated == expected) return;
    found = atomicCAS(word, expected, updated);
  } while (found != expected);
}

// Integers give the old value. In global memory, CUDA's sum for f32 flushes subnormal operands and results to zero.
// From 2^-100 up that does no harm: x absorbs a subnormal number, and cancelling it leaves a multiple of 2^-124.
template <class T> DEVICE T atomic_add(T* address, decltype(T()) x) { return atomicAdd(address, x); }
DEVICE i64 atomic_add(i64* address, i64 x) { return i64(atomicAdd((u64*)address, u64(x))); }
DEVICE void atomic_add(f32* address, f32 x) {
  if (fabsf(x) < 0x1p-100f) atomic_update(address, [=](f32 old) { return old + x; });
  else atomicAdd(address, x);
}

// Shared memory has no 64-bit sum, so integers add each half. The whole is right once all the sums are done.
template <class T> DEVICE void shared_atomic_add(T* address, decltype(T()) x) { atomicAdd(address, x); }
DEVICE void shared_atomic_add(u64* address, u64 x) {
  const u32 low = u32(x), sum = atomicAdd((u32*)address, low) + low, high = u32(x >> 32) + (sum < low);
  if (high) atomicAdd((u32*)address + 1, high);
}
DEVICE void shared_atomic_add(i64* address, i64 x) { shared_atomic_add((u64*)address, u64(x)); }

template <class Int> DEVICE void atomic_minimum(Int* address, decltype(Int()) x) { atomicMin(address, x); }

template <class Int> DEVICE void atomic_maximum(Int* address, decltype(Int()) x) { atomicMax(address, x); }

template <class Int> DEVICE void atomic_bitwise_and(Int* address, decltype(Int()) x) { atomicAnd(address, x); }

template <class Int> DEVICE void atomic_bitwise_or(Int* address, decltype(Int()) x) { atomicOr(address, x); }

template <class Int> DEVICE void atomic_bitwise_xor(Int* address, decltype(Int()) x) { atomicXor(address, x); }
