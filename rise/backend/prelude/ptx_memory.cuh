template <int N, class T> DEVICE Vec<T, N> load_vector(const T* address) {
  return bit_cast<Vec<T, N>>(*(const typename Bits<sizeof(T) * N>::type*)address);
}

template <int N, class T> DEVICE void store_vector(T* address, Vec<T, N> value) {
  typedef typename Bits<sizeof(T) * N>::type Whole;
  *(Whole*)address = bit_cast<Whole>(value);
}

// A word that other threads may be changing with atomics.
template <class Word> DEVICE Word load_relaxed(Word* address) { return *(volatile Word*)address; }

DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Aligned to 1024 bytes, as the swizzles need; a launch asks for that much more.
DEVICE u8* shared_memory() {
  extern __shared__ __align__(16) u8 dynamic_shared[];
  return dynamic_shared + (-shared_address(dynamic_shared) & 1023);
}

// Copies the first `valid_bytes` and fills the rest of the 16 with zeros.
DEVICE void cp_async_16(u32 dst, const void* src, int valid_bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(dst), "l"(src), "r"(valid_bytes) : "memory");
}

DEVICE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int PENDING> DEVICE void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Lanes 8i to 8i + 7 give the rows of the 8x8 matrix that lands in r[i].
template <int COUNT, bool TRANSPOSE> DEVICE void ldmatrix(u32* r, u32 address) {
#define LDMATRIX(rest, ...) asm volatile("ldmatrix.sync.aligned.m8n8" rest : __VA_ARGS__ : "r"(address) : "memory");
#define LDMATRIX_OF(count, operands, ...) \
  if constexpr (COUNT == count && TRANSPOSE) LDMATRIX(".x" #count ".trans.shared.b16 " operands, __VA_ARGS__) \
  if constexpr (COUNT == count && !TRANSPOSE) LDMATRIX(".x" #count ".shared.b16 " operands, __VA_ARGS__)
  LDMATRIX_OF(1, "{%0}, [%1];", "=r"(r[0]))
  LDMATRIX_OF(2, "{%0, %1}, [%2];", "=r"(r[0]), "=r"(r[1]))
  LDMATRIX_OF(4, "{%0, %1, %2, %3}, [%4];", "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]))
#undef LDMATRIX_OF
#undef LDMATRIX
}

DEVICE void stmatrix(u32 address, u32 r0, u32 r1, u32 r2, u32 r3) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
               ::"r"(address), "r"(r0), "r"(r1), "r"(r2), "r"(r3) : "memory");
}

// Makes this thread's writes to shared memory visible to TMA and wgmma.
DEVICE void async_proxy_fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

DEVICE void prefetch_tensor_map(const TensorMap* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

#define FOR_EACH_RANK(X) \
  X(1, "{%0}") X(2, "{%0, %1}") X(3, "{%0, %1, %2}") X(4, "{%0, %1, %2, %3}") X(5, "{%0, %1, %2, %3, %4}")

// Coordinates run from the innermost axis.
template <class... C> DEVICE void tma_load(u32 dst, const TensorMap* map, u32 bar, C... coordinates) {
  const int c[5] = {int(coordinates)...};
#define TMA(rank, box) if constexpr (sizeof...(C) == rank) asm volatile( \
    "cp.async.bulk.tensor." #rank "d.shared::cluster.global.mbarrier::complete_tx::bytes [%5], [%6, " box "], [%7];" \
    ::"r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]), "r"(dst), "l"(map), "r"(bar) : "memory");
  FOR_EACH_RANK(TMA)
#undef TMA
}

// The box lands at `dst`, and counts on `bar`, in each block of the cluster that `mask` names.
template <class... C> DEVICE void tma_multicast(u32 dst, const TensorMap* map, u32 bar, u16 mask, C... coordinates) {
  const int c[5] = {int(coordinates)...};
#define TMA(rank, box) if constexpr (sizeof...(C) == rank) asm volatile( \
    "cp.async.bulk.tensor." #rank "d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster" \
    " [%5], [%6, " box "], [%7], %8;" \
    ::"r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]), "r"(dst), "l"(map), "r"(bar), "h"(mask) : "memory");
  FOR_EACH_RANK(TMA)
#undef TMA
}

template <class... C> DEVICE void tma_store(const TensorMap* map, u32 src, C... coordinates) {
  const int c[5] = {int(coordinates)...};
#define TMA(rank, box) if constexpr (sizeof...(C) == rank) asm volatile( \
    "cp.async.bulk.tensor." #rank "d.global.shared::cta.bulk_group [%5, " box "], [%6];" \
    ::"r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]), "r"(c[4]), "l"(map), "r"(src) : "memory");
  FOR_EACH_RANK(TMA)
#undef TMA
}

DEVICE void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits only until the stores have read their shared memory.
template <int PENDING> DEVICE void tma_store_wait_read() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
}

template <int PENDING> DEVICE void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group %0;" ::"n"(PENDING) : "memory");
}
