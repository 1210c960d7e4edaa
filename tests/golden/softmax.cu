// Derivation for sm_90
// out: [16384][4096]f32 = gen(i, j) red(k1) red(k) of arrays
//    1. tile              at root             -> map_blocks sizes=(2, 0), threads=256
//    2. form_teams        at 0                -> map_teams sizes=(1, 0), lanes=128, run=4, turns=4
//    3. keep              at 0.0              -> store

extern "C" __global__ void __launch_bounds__(256) compute_out(
    const f32* __restrict__ arrays_,
    f32* __restrict__ out) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int thread = threadIdx.x;
  out = aligned(out);
  const int tile = blockIdx.x;
  const int i = tile * 2 + (thread / 128);
  f32 row[32];
  #pragma unroll
  for (int batch = 0; batch < 2; batch++) {
    #pragma unroll
    for (int turn = 0; turn < 4; turn++) {
      load_run<4>(&row[batch * 16 + turn * 4], &arrays_[i * 4096 + ((thread % 128) / 32) * 1024 + batch * 512 + turn * 128 + (thread % 32) * 4]);
    }
  }
  f32 total[1];
  total[0] = (-__builtin_huge_valf());
  #pragma unroll
  for (int batch = 0; batch < 2; batch++) {
    #pragma unroll
    for (int turn = 0; turn < 4; turn++) {
      #pragma unroll
      for (int e = 0; e < 4; e++) {
        const f32 v = maximum_f32(total[0], row[batch * 16 + turn * 4 + e]);
        total[0] = v;
      }
    }
  }
  #pragma unroll
  for (int level = 0; level < 5; level++) {
    const f32 v = shuffle_down(total[0], 1 << level);
    const f32 v1 = maximum_f32(total[0], v);
    total[0] = v1;
  }
  if (thread % 32 < 1) {
    ((f32*)(smem + 0))[((thread % 128) / 32) * 2 + (thread / 128)] = total[0];
  }
  __syncthreads();
  total[0] = ((f32*)(smem + 0))[thread / 128];
  #pragma unroll 8
  for (int group = 0; group < 3; group++) {
    const f32 v = ((f32*)(smem + 0))[group * 2 + (thread / 128) + 2];
    const f32 v1 = maximum_f32(total[0], v);
    total[0] = v1;
  }
  f32 row1[32];
  #pragma unroll
  for (int batch = 0; batch < 2; batch++) {
    #pragma unroll
    for (int turn = 0; turn < 4; turn++) {
      #pragma unroll
      for (int e = 0; e < 4; e++) {
        const f32 v = __fsub_rn(row[batch * 16 + turn * 4 + e], total[0]);
        const f32 v1 = expf(v);
        row1[batch * 16 + turn * 4 + e] = v1;
      }
    }
  }
  f32 total1[1];
  total1[0] = 0.0f;
  #pragma unroll
  for (int batch = 0; batch < 2; batch++) {
    #pragma unroll
    for (int turn = 0; turn < 4; turn++) {
      #pragma unroll
      for (int e = 0; e < 4; e++) {
        const f32 v = __fadd_rn(total1[0], row1[batch * 16 + turn * 4 + e]);
        total1[0] = v;
      }
    }
  }
  #pragma unroll
  for (int level = 0; level < 5; level++) {
    const f32 v = shuffle_down(total1[0], 1 << level);
    const f32 v1 = __fadd_rn(total1[0], v);
    total1[0] = v1;
  }
  if (thread % 32 < 1) {
    ((f32*)(smem + 32))[((thread % 128) / 32) * 2 + (thread / 128)] = total1[0];
  }
  __syncthreads();
  total1[0] = ((f32*)(smem + 32))[thread / 128];
  #pragma unroll 8
  for (int group = 0; group < 3; group++) {
    const f32 v = ((f32*)(smem + 32))[group * 2 + (thread / 128) + 2];
    const f32 v1 = __fadd_rn(total1[0], v);
    total1[0] = v1;
  }
  #pragma unroll
  for (int batch = 0; batch < 2; batch++) {
    #pragma unroll
    for (int turn = 0; turn < 4; turn++) {
      f32 results[4];
      #pragma unroll
      for (int e = 0; e < 4; e++) {
        const f32 v = row1[batch * 16 + turn * 4 + e] / total1[0];
        results[e] = v;
      }
      store_run<4>(&out[i * 4096 + ((thread % 128) / 32) * 1024 + batch * 512 + turn * 128 + (thread % 32) * 4], &results[0]);
    }
  }
}
