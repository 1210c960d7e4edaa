// Derivation for sm_90
// out: [16][8192]f16 = gen(i, j) red(k) of arrays, arrays_2
//    1. tile              at root             -> map_blocks sizes=(16, 64), threads=128, resident=1, band=4
//    2. as_matrix         at 0                -> as_matrix
//    3. hoist             at 0.0              -> map_fragment
//    4. fold              at 0.0.1            -> fold_tiles
//    5. pipeline          at 0.0.1            -> pipeline
//    6. specialise_warps  at 0.0.1            -> pipeline sizes=(64,), stages=8
//    7. stage             at 0.0.1.0          -> store
//    8. tma_load          at 0.0.1.0.0.0      -> copy
//    9. tma_load          at 0.0.1.0.1.0      -> copy
//   10. tile              at 0.0.1.0.2        -> map_at@warpgroup sizes=(16, 64)
//   11. wgmma_f16         at 0.0.1.0.2.0      -> mma

#ifndef RISE_EMULATOR
DEVICE void wgmma_f16_n16_ta(f32* c, u64 a, u64 b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7"
      "}, %8, %9, 1, 1, 1, 1, 0;"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7])
      : "l"(a), "l"(b));
}
#endif

extern "C" __global__ void __launch_bounds__(256, 1) compute_out(
    const __grid_constant__ TensorMap arrays_map,
    const __grid_constant__ TensorMap arrays_2_map,
    f16* out) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int warp = shuffle_from(int(threadIdx.x / 32), 0), lane = threadIdx.x % 32;
  const u32 barriers = smem_address + 81920;
  if (warp == 4 && elect_one()) {
    prefetch_tensor_map(&arrays_map);
    prefetch_tensor_map(&arrays_2_map);
    #pragma unroll
    for (int s = 0; s < 8; s++) {
      barrier_init(barriers + 8 * s, 1);
      barrier_init(barriers + 64 + 8 * s, 4);
    }
    barrier_init_fence();
  }
  __syncthreads();
  out = aligned(out);
  await_earlier_kernels();
  int stage = 0, phase = 0;
  if (warp >= 4) {
    if (warp == 4 && elect_one()) {
      const int tile = blockIdx.x;
      #pragma unroll 1
      for (int step = 0; step < 128; step++) {
        barrier_wait(barriers + 64 + 8 * stage, phase ^ 1);
        barrier_expect(barriers + 8 * stage, 10240);
        tma_load(smem_address + stage * 2048, &arrays_map, barriers + 8 * stage, step * 64, 0);
        tma_load(smem_address + stage * 8192 + 16384, &arrays_2_map, barriers + 8 * stage, tile * 64, step * 64);
        if (++stage == 8) stage = 0, phase ^= 1;
      }
    }
  } else {
    const int tile = blockIdx.x;
    f32 acc[8];
    #pragma unroll
    for (int slot = 0; slot < 8; slot++) {
      acc[slot] = 0.0f;
    }
    #pragma unroll 1
    for (int step = 0; step < 128; step++) {
      barrier_wait(barriers + 8 * stage, phase);
      wgmma_fence();
      #pragma unroll
      for (int k_step = 0; k_step < 4; k_step++) {
        wgmma_f16_n16_ta(&acc[0],
            matrix_descriptor(smem_address, 8192, 1024, stage * 512 + k_step * 128 + 1024),
            matrix_descriptor(smem_address, 16, 1024, stage * 128 + k_step * 2));
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (step > 0 && lane < 1) barrier_arrive(barriers + 64 + 8 * (stage >= 1 ? stage - 1 : stage + 8 - 1));
      if (++stage == 8) stage = 0, phase ^= 1;
    }
    wgmma_wait<0>();
    #pragma unroll
    for (int slot = 0; slot < 8; slot++) {
      pin(acc[slot]);
    }
    if (lane < 1) barrier_arrive(barriers + 64 + 8 * (stage >= 1 ? stage - 1 : stage + 8 - 1));
    #pragma unroll
    for (int run = 0; run < 4; run++) {
      f16 results[2];
      #pragma unroll
      for (int e = 0; e < 2; e++) {
        const f16 v = to_f16(acc[run * 2 + e]);
        results[e] = v;
      }
      #pragma unroll
      for (int piece = 0; piece < 2; piece++) {
        store_run<1>(&out[(run / 2) * 65536 + (lane % 4) * 16384 + piece * 8192 + tile * 64 + warp * 16 + (run % 2) * 8 + (lane / 4)], &results[piece]);
      }
    }
  }
}
