// Derivation for sm_90
// out: [100]f32 = gen(i) red(k) of arrays
//    1. split_reduction   at root             -> store
//    2. tile              at 0.0              -> map_blocks sizes=(1, 32), threads=256
//    3. form_teams        at 0.0.0            -> map_teams sizes=(1, 4), lanes=32, strided=True, run=1, turns=4
//    4. spread            at 0.0.0.0          -> spread
//    5. tile              at 1                -> map_blocks sizes=(16,), threads=512
//    6. form_teams        at 1.0              -> map_teams sizes=(4,), lanes=128, strided=True, run=1, turns=4
//    7. spread            at 1.0.0            -> spread

extern "C" __global__ void __launch_bounds__(256) compute_partial(
    const f32* arrays_,
    f32* partial) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int thread = threadIdx.x;
  partial = aligned(partial);
  await_earlier_kernels();
  const int tile = blockIdx.x;
  const int part_tile = tile / 4;
  const int i_tile = tile % 4;
  const int i = min(i_tile * 8 + (thread % 8), 24);
  f32 total[4];
  #pragma unroll
  for (int r = 0; r < 4; r++) {
    total[r] = 0.0f;
  }
  #pragma unroll 1
  for (int batch = 0; batch < 16; batch++) {
    f32 arrays_run[16];
    #pragma unroll
    for (int turn = 0; turn < 4; turn++) {
      load_run<4>(&arrays_run[turn * 4], &arrays_[part_tile * 204800 + batch * 12800 + turn * 3200 + (thread / 8) * 100 + i * 4]);
    }
    #pragma unroll
    for (int turn = 0; turn < 4; turn++) {
      #pragma unroll
      for (int e = 0; e < 4; e++) {
        const f32 v = __fadd_rn(total[e], arrays_run[turn * 4 + e]);
        total[e] = v;
      }
    }
  }
  #pragma unroll
  for (int r = 0; r < 4; r++) {
    #pragma unroll
    for (int level = 0; level < 2; level++) {
      const f32 v = shuffle_down(total[r], 8 << level);
      const f32 v1 = __fadd_rn(total[r], v);
      total[r] = v1;
    }
  }
  if ((thread / 8) % 4 < 1) {
    #pragma unroll
    for (int r = 0; r < 4; r++) {
      ((f32*)(smem + 0))[(thread / 32) * 32 + (thread % 8) * 4 + r] = total[r];
    }
  }
  __syncthreads();
  #pragma unroll
  for (int r = 0; r < 4; r++) {
    total[r] = ((f32*)(smem + 0))[(thread % 8) * 4 + r];
    #pragma unroll 8
    for (int group = 0; group < 7; group++) {
      const f32 v = ((f32*)(smem + 0))[group * 32 + (thread % 8) * 4 + r + 32];
      const f32 v1 = __fadd_rn(total[r], v);
      total[r] = v1;
    }
  }
  if (i_tile * 32 + (thread % 8) * 4 < 100) {
    f32 results[4];
    if (thread / 8 < 1) {
      #pragma unroll
      for (int e = 0; e < 4; e++) {
        results[e] = total[e];
      }
    }
    if (thread / 8 < 1) {
      store_run<4>(&partial[part_tile * 100 + i * 4], &results[0]);
    }
  }
}

extern "C" __global__ void __launch_bounds__(512) compute_out(
    const f32* partial,
    f32* out) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int thread = threadIdx.x;
  out = aligned(out);
  await_earlier_kernels();
  const int tile = blockIdx.x;
  const int i = min(tile * 4 + (thread % 4), 24);
  f32 total[4];
  #pragma unroll
  for (int r = 0; r < 4; r++) {
    total[r] = 0.0f;
  }
  f32 partial_run[16];
  #pragma unroll
  for (int turn = 0; turn < 4; turn++) {
    load_run<4>(&partial_run[turn * 4], &partial[turn * 12800 + (thread / 4) * 100 + i * 4]);
  }
  #pragma unroll
  for (int turn = 0; turn < 4; turn++) {
    #pragma unroll
    for (int e = 0; e < 4; e++) {
      const f32 v = __fadd_rn(total[e], partial_run[turn * 4 + e]);
      total[e] = v;
    }
  }
  #pragma unroll
  for (int r = 0; r < 4; r++) {
    #pragma unroll
    for (int level = 0; level < 3; level++) {
      const f32 v = shuffle_down(total[r], 4 << level);
      const f32 v1 = __fadd_rn(total[r], v);
      total[r] = v1;
    }
  }
  if ((thread / 4) % 8 < 1) {
    #pragma unroll
    for (int r = 0; r < 4; r++) {
      ((f32*)(smem + 0))[(thread / 32) * 16 + (thread % 4) * 4 + r] = total[r];
    }
  }
  __syncthreads();
  #pragma unroll
  for (int r = 0; r < 4; r++) {
    total[r] = ((f32*)(smem + 0))[(thread % 4) * 4 + r];
    #pragma unroll 8
    for (int group = 0; group < 15; group++) {
      const f32 v = ((f32*)(smem + 0))[group * 16 + (thread % 4) * 4 + r + 16];
      const f32 v1 = __fadd_rn(total[r], v);
      total[r] = v1;
    }
  }
  if (tile * 16 + (thread % 4) * 4 < 100) {
    f32 results[4];
    if (thread / 4 < 1) {
      #pragma unroll
      for (int e = 0; e < 4; e++) {
        results[e] = total[e];
      }
    }
    if (thread / 4 < 1) {
      store_run<4>(&out[i * 4], &results[0]);
    }
  }
}
