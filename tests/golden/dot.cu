// Derivation for sm_90
// out: f32 = gen() red(k) of arrays, arrays_2
//    1. split_reduction   at root             -> store
//    2. tile              at 0.0              -> map_blocks sizes=(1,), threads=1024
//    3. form_teams        at 0.0.0            -> map_teams sizes=(1,), lanes=1024, run=4, turns=4
//    4. spread            at 0.0.0.0          -> spread
//    5. tile              at 1                -> map_blocks threads=32
//    6. form_teams        at 1.0              -> map_teams lanes=32, run=4, turns=4
//    7. spread            at 1.0.0            -> spread

extern "C" __global__ void __launch_bounds__(1024) compute_partial(
    const f32* arrays_,
    const f32* arrays_2_,
    f32* partial) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int thread = threadIdx.x;
  partial = aligned(partial);
  await_earlier_kernels();
  const int tile = blockIdx.x;
  f32 total[1];
  total[0] = 0.0f;
  #pragma unroll 1
  for (int batch = 0; batch < 16; batch++) {
    f32 arrays_run[16];
    f32 arrays_2_run[16];
    #pragma unroll
    for (int turn = 0; turn < 4; turn++) {
      load_run<4>(&arrays_run[turn * 4], &arrays_[tile * 262144 + batch * 16384 + turn * 4096 + thread * 4]);
      load_run<4>(&arrays_2_run[turn * 4], &arrays_2_[tile * 262144 + batch * 16384 + turn * 4096 + thread * 4]);
    }
    #pragma unroll
    for (int turn = 0; turn < 4; turn++) {
      #pragma unroll
      for (int e = 0; e < 4; e++) {
        const f32 v = fmaf(arrays_run[turn * 4 + e], arrays_2_run[turn * 4 + e], total[0]);
        total[0] = v;
      }
    }
  }
  #pragma unroll
  for (int level = 0; level < 5; level++) {
    const f32 v = shuffle_down(total[0], 1 << level);
    const f32 v1 = __fadd_rn(total[0], v);
    total[0] = v1;
  }
  if (thread % 32 < 1) {
    ((f32*)(smem + 0))[thread / 32] = total[0];
  }
  __syncthreads();
  total[0] = ((f32*)(smem + 0))[0];
  #pragma unroll 8
  for (int group = 0; group < 31; group++) {
    const f32 v = ((f32*)(smem + 0))[group + 1];
    const f32 v1 = __fadd_rn(total[0], v);
    total[0] = v1;
  }
  if (thread < 1) {
    partial[tile] = total[0];
  }
}

extern "C" __global__ void __launch_bounds__(32) compute_out(
    const f32* partial,
    f32* out) {
  const int thread = threadIdx.x;
  out = aligned(out);
  await_earlier_kernels();
  f32 total[1];
  total[0] = 0.0f;
  f32 partial_run[16];
  #pragma unroll
  for (int turn = 0; turn < 4; turn++) {
    load_run<4>(&partial_run[turn * 4], &partial[turn * 128 + thread * 4]);
  }
  #pragma unroll
  for (int turn = 0; turn < 4; turn++) {
    #pragma unroll
    for (int e = 0; e < 4; e++) {
      const f32 v = __fadd_rn(total[0], partial_run[turn * 4 + e]);
      total[0] = v;
    }
  }
  #pragma unroll
  for (int level = 0; level < 5; level++) {
    const f32 v = shuffle_down(total[0], 1 << level);
    const f32 v1 = __fadd_rn(total[0], v);
    total[0] = v1;
  }
  total[0] = shuffle_from(total[0], 0);
  if (thread < 1) {
    out[0] = total[0];
  }
}
