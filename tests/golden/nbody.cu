// Derivation for sm_90
// tmp, tmp1, tmp2: [32768](f32, f32, f32) = gen(i) red(k) of arrays
//    1. tile              at root             -> map_blocks sizes=(16,), threads=128
//    2. form_teams        at 0                -> map_teams sizes=(4,), lanes=32, run=1, turns=2
//    3. spread            at 0.0              -> spread
// out: [32768][3]f32 = gen(i, j) of tmp, tmp1, tmp2
//    1. tile              at root             -> map_blocks sizes=(85, 3), threads=256
//    2. tile              at 0                -> map_at@thread sizes=(1, 1)

extern "C" __global__ void __launch_bounds__(128) compute_tmp(
    const f32* __restrict__ arrays_,
    f32* __restrict__ tmp,
    f32* __restrict__ tmp1,
    f32* __restrict__ tmp2) {
  const int thread = threadIdx.x;
  arrays_ = aligned(arrays_);
  tmp = aligned(tmp);
  tmp1 = aligned(tmp1);
  tmp2 = aligned(tmp2);
  const int tile = blockIdx.x;
  const int i = tile * 4 + (thread / 32);
  f32 steady[4];
  #pragma unroll
  for (int r = 0; r < 4; r++) {
    const f32 v = arrays_[i * 16 + r * 4];
    steady[r] = v;
  }
  f32 steady1[4];
  #pragma unroll
  for (int r = 0; r < 4; r++) {
    const f32 v = arrays_[i * 16 + r * 4 + 1];
    steady1[r] = v;
  }
  f32 steady2[4];
  #pragma unroll
  for (int r = 0; r < 4; r++) {
    const f32 v = arrays_[i * 16 + r * 4 + 2];
    steady2[r] = v;
  }
  f32 total[4];
  f32 total1[4];
  f32 total2[4];
  #pragma unroll
  for (int r = 0; r < 4; r++) {
    total[r] = 0.0f;
    total1[r] = 0.0f;
    total2[r] = 0.0f;
  }
  #pragma unroll 1
  for (int batch = 0; batch < 512; batch++) {
    f32 arrays_run[8];
    f32 arrays_run1[8];
    f32 arrays_run2[8];
    f32 arrays_run3[8];
    #pragma unroll
    for (int turn = 0; turn < 2; turn++) {
      #pragma unroll
      for (int e = 0; e < 4; e++) {
        const f32 v = arrays_[batch * 256 + turn * 128 + (thread % 32) * 4 + 3];
        arrays_run[turn * 4 + e] = v;
        const f32 v1 = arrays_[batch * 256 + turn * 128 + (thread % 32) * 4];
        arrays_run1[turn * 4 + e] = v1;
        const f32 v2 = arrays_[batch * 256 + turn * 128 + (thread % 32) * 4 + 1];
        arrays_run2[turn * 4 + e] = v2;
        const f32 v3 = arrays_[batch * 256 + turn * 128 + (thread % 32) * 4 + 2];
        arrays_run3[turn * 4 + e] = v3;
      }
    }
    #pragma unroll
    for (int turn = 0; turn < 2; turn++) {
      #pragma unroll
      for (int e = 0; e < 4; e++) {
        const f32 v = __fsub_rn(arrays_run1[turn * 4 + e], steady[e]);
        const f32 v1 = __fmul_rn(v, v);
        const f32 v2 = __fsub_rn(arrays_run2[turn * 4 + e], steady1[e]);
        const f32 v3 = fmaf(v2, v2, v1);
        const f32 v4 = __fsub_rn(arrays_run3[turn * 4 + e], steady2[e]);
        const f32 v5 = fmaf(v4, v4, v3);
        const f32 v6 = __fadd_rn(v5, 0.01f);
        const f32 v7 = sqrtf(v6);
        const f32 v8 = __fmul_rn(v6, v7);
        const f32 v9 = arrays_run[turn * 4 + e] / v8;
        const f32 v10 = fmaf(v9, v, total[e]);
        const f32 v11 = fmaf(v9, v2, total1[e]);
        const f32 v12 = fmaf(v9, v4, total2[e]);
        total[e] = v10;
        total1[e] = v11;
        total2[e] = v12;
      }
    }
  }
  #pragma unroll
  for (int r = 0; r < 4; r++) {
    #pragma unroll
    for (int level = 0; level < 5; level++) {
      const f32 v = shuffle_down(total[r], 1 << level);
      const f32 v1 = shuffle_down(total1[r], 1 << level);
      const f32 v2 = shuffle_down(total2[r], 1 << level);
      const f32 v3 = __fadd_rn(total[r], v);
      const f32 v4 = __fadd_rn(total1[r], v1);
      const f32 v5 = __fadd_rn(total2[r], v2);
      total[r] = v3;
      total1[r] = v4;
      total2[r] = v5;
    }
    total[r] = shuffle_from(total[r], 0);
    total1[r] = shuffle_from(total1[r], 0);
    total2[r] = shuffle_from(total2[r], 0);
  }
  f32 results[4];
  f32 results1[4];
  f32 results2[4];
  if (thread % 32 < 1) {
    #pragma unroll
    for (int e = 0; e < 4; e++) {
      results[e] = total[e];
      results1[e] = total1[e];
      results2[e] = total2[e];
    }
  }
  if (thread % 32 < 1) {
    store_run<4>(&tmp[i * 4], &results[0]);
  }
  if (thread % 32 < 1) {
    store_run<4>(&tmp1[i * 4], &results1[0]);
  }
  if (thread % 32 < 1) {
    store_run<4>(&tmp2[i * 4], &results2[0]);
  }
}

extern "C" __global__ void __launch_bounds__(256) compute_out(
    const f32* __restrict__ tmp,
    const f32* __restrict__ tmp1,
    const f32* __restrict__ tmp2,
    f32* __restrict__ out) {
  const int thread = threadIdx.x;
  out = aligned(out);
  const int tile = blockIdx.x;
  if (thread < 255) {
    if (tile * 85 + (thread / 3) < 32768) {
      const bool v = i64(thread % 3) < i64(1);
      const f32 v1 = tmp[tile * 85 + (thread / 3)];
      const bool v2 = i64(thread % 3) < i64(2);
      const f32 v3 = tmp1[tile * 85 + (thread / 3)];
      const f32 v4 = tmp2[tile * 85 + (thread / 3)];
      const f32 v5 = v2 ? v3 : v4;
      const f32 v6 = v ? v1 : v5;
      out[tile * 255 + thread] = v6;
    }
  }
}
