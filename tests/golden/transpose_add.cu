// Derivation for sm_90
// out: [8192][8192]f32 = gen(i, j) of arrays, arrays_2
//    1. tile              at root             -> map_blocks sizes=(64, 64), threads=256
//    2. stage_transposed  at 0                -> store
//    3. tile              at 0.0.0            -> map_at@thread sizes=(1, 4)
//    4. vectorise         at 0.0.0.0          -> vector
//    5. tile              at 0.1              -> map_at@thread sizes=(1, 4)
//    6. vectorise         at 0.1.0            -> vector

extern "C" __global__ void __launch_bounds__(256) compute_out(
    const f32* __restrict__ arrays_,
    const f32* __restrict__ arrays_2_,
    f32* __restrict__ out) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int thread = threadIdx.x;
  out = aligned(out);
  const int tile = blockIdx.x;
  const int i_tile = tile / 128;
  const int j_tile = tile % 128;
  #pragma unroll
  for (int turn = 0; turn < 4; turn++) {
    f32 arrays_run[4];
    load_run<4>(&arrays_run[0], &arrays_[j_tile * 524288 + turn * 131072 + (thread / 16) * 8192 + i_tile * 64 + (thread % 16) * 4]);
    f32 results[4];
    #pragma unroll
    for (int e = 0; e < 4; e++) {
      results[e] = arrays_run[e];
    }
    #pragma unroll
    for (int piece = 0; piece < 4; piece++) {
      store_run<1>((f32*)(smem + turn * 4160 + (thread / 16) * 260 + (thread % 16) * 16 + piece * 4), &results[piece]);
    }
  }
  __syncthreads();
  #pragma unroll
  for (int turn = 0; turn < 4; turn++) {
    f32 arrays_2_run[4];
    load_run<4>(&arrays_2_run[0], &arrays_2_[i_tile * 524288 + turn * 131072 + (thread / 16) * 8192 + j_tile * 64 + (thread % 16) * 4]);
    f32 results[4];
    #pragma unroll
    for (int e = 0; e < 4; e++) {
      const f32 v = *(f32*)(smem + (thread % 16) * 1040 + e * 260 + turn * 64 + (thread / 16) * 4);
      const f32 v1 = __fadd_rn(v, arrays_2_run[e]);
      results[e] = v1;
    }
    store_run<4>(&out[i_tile * 524288 + turn * 131072 + (thread / 16) * 8192 + j_tile * 64 + (thread % 16) * 4], &results[0]);
  }
}
