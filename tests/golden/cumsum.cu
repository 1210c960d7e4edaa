// Derivation for sm_90
// out: [134217728]f32 = gen(i) prefix(k) of arrays
//    1. tile              at root             -> map_blocks
//    2. chain_blocks      at root             -> map_blocks sizes=(16384,), threads=512
//    3. form_teams        at 0                -> map_teams sizes=(16384,), lanes=512, run=4, turns=8
//    4. sweep             at 0.0              -> sweep

extern "C" __global__ void __launch_bounds__(512) compute_out(
    u64* __restrict__ chain,
    const f32* __restrict__ arrays_,
    f32* __restrict__ out) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int thread = threadIdx.x;
  chain = aligned(chain);
  out = aligned(out);
  if (threadIdx.x == 0) *(u64*)(smem + 0) = atomic_add(chain, 1);
  __syncthreads();
  const int tile = *(u64*)(smem + 0);
  f32 carried[1];
  carried[0] = (-0.0f);
  f32 arrays_run[32];
  #pragma unroll
  for (int turn = 0; turn < 8; turn++) {
    load_run<4>(&arrays_run[turn * 4], &arrays_[tile * 16384 + (thread / 32) * 1024 + turn * 128 + (thread % 32) * 4]);
  }
  f32 prefix[32];
  f32 total[1];
  total[0] = (-0.0f);
  #pragma unroll
  for (int turn = 0; turn < 8; turn++) {
    #pragma unroll
    for (int e = 0; e < 4; e++) {
      prefix[turn * 4 + e] = arrays_run[turn * 4 + e];
    }
    #pragma unroll
    for (int e = 1; e < 4; e++) {
      const f32 v = __fadd_rn(prefix[turn * 4 + e - 1], prefix[turn * 4 + e]);
      prefix[turn * 4 + e] = v;
    }
    f32 v = prefix[turn * 4 + 3];
    f32 v1 = total[0];
    #pragma unroll
    for (int level = 0; level < 5; level++) {
      const f32 v2 = shuffle_up(v, 1 << level);
      if (thread % 32 >= 1 << level) {
        const f32 v3 = __fadd_rn(v2, v);
        v = v3;
      }
    }
    const f32 v2 = shuffle_up(v, 1);
    if (thread % 32 > 0) {
      const f32 v3 = __fadd_rn(v1, v2);
      v1 = v3;
    }
    const f32 v3 = shuffle_from(v, 31);
    const f32 v4 = __fadd_rn(total[0], v3);
    total[0] = v4;
    #pragma unroll
    for (int e = 0; e < 4; e++) {
      const f32 v5 = __fadd_rn(v1, prefix[turn * 4 + e]);
      prefix[turn * 4 + e] = v5;
    }
  }
  f32 start[1];
  start[0] = (-0.0f);
  if (thread % 32 < 1) {
    ((f32*)(smem + 16))[thread / 32] = total[0];
  }
  __syncthreads();
  total[0] = (-0.0f);
  #pragma unroll 8
  for (int group = 0; group < 16; group++) {
    if (group == thread / 32) {
      start[0] = total[0];
    }
    const f32 v = ((f32*)(smem + 16))[group];
    const f32 v1 = __fadd_rn(total[0], v);
    total[0] = v1;
  }
  if (thread / 32 < 1) {
    f32 v = ((f32*)(smem + 16))[thread / 32];
    #pragma unroll 8
    for (int group = 0; group < 15; group++) {
      const f32 v1 = ((f32*)(smem + 16))[group + (thread / 32) + 1];
      const f32 v2 = __fadd_rn(v, v1);
      v = v2;
    }
    struct State { alignas(4) alignas(f32) f32 f0; };
    const State before = look_back(&chain[(thread / 32) * 8192 + 1], tile, State{v}, State{(-0.0f)}, [&](State left, State right) {
      const f32 v1 = __fadd_rn(left.f0, right.f0);
      return State{v1};
    });
    if (thread % 32 == 0) {
      ((f32*)(smem + 16))[(thread / 32) + 16] = before.f0;
    }
  }
  __syncthreads();
  carried[0] = ((f32*)(smem + 16))[16];
  const f32 v = __fadd_rn(carried[0], start[0]);
  start[0] = v;
  #pragma unroll
  for (int turn = 0; turn < 8; turn++) {
    f32 results[4];
    #pragma unroll
    for (int e = 0; e < 4; e++) {
      const f32 v1 = __fadd_rn(start[0], prefix[turn * 4 + e]);
      results[e] = v1;
    }
    store_run<4>(&out[tile * 16384 + (thread / 32) * 1024 + turn * 128 + (thread % 32) * 4], &results[0]);
  }
}
