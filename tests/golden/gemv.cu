// Derivation for sm_90
// out: [16384]f32 = gen(i) red(k) of arrays, arrays_2
//    1. tile              at root             -> map_blocks sizes=(2,), threads=256
//    2. form_teams        at 0                -> map_teams sizes=(1,), lanes=128, run=4, turns=4
//    3. spread            at 0.0              -> spread

extern "C" __global__ void __launch_bounds__(256) compute_out(
    const f32* __restrict__ arrays_,
    const f32* __restrict__ arrays_2_,
    f32* __restrict__ out) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int thread = threadIdx.x;
  out = aligned(out);
  const int tile = blockIdx.x;
  const int i = tile * 2 + (thread / 128);
  f32 total[1];
  total[0] = 0.0f;
  #pragma unroll 1
  for (int batch = 0; batch < 8; batch++) {
    f32 arrays_run[16];
    f32 arrays_2_run[16];
    #pragma unroll
    for (int turn = 0; turn < 4; turn++) {
      load_run<4>(&arrays_run[turn * 4], &arrays_[i * 16384 + batch * 2048 + turn * 512 + (thread % 128) * 4]);
      load_run<4>(&arrays_2_run[turn * 4], &arrays_2_[batch * 2048 + turn * 512 + (thread % 128) * 4]);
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
    ((f32*)(smem + 0))[((thread % 128) / 32) * 2 + (thread / 128)] = total[0];
  }
  __syncthreads();
  total[0] = ((f32*)(smem + 0))[thread / 128];
  #pragma unroll 8
  for (int group = 0; group < 3; group++) {
    const f32 v = ((f32*)(smem + 0))[group * 2 + (thread / 128) + 2];
    const f32 v1 = __fadd_rn(total[0], v);
    total[0] = v1;
  }
  if (thread % 128 < 1) {
    out[i] = total[0];
  }
}
