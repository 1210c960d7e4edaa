// Derivation for sm_90
// out: [16384][64][64]f16 = gen(i, j, l) red(k) of arrays, arrays_2
//    1. tile              at root             -> map_blocks sizes=(1, 64, 64), threads=128, resident=2, band=16
//    2. as_matrix         at 0                -> as_matrix
//    3. stage_result      at 0                -> as_matrix
//    4. stmatrix          at 0                -> as_matrix
//    5. tma_store         at 0                -> as_matrix buffers=2
//    6. hoist             at 0.0              -> map_fragment
//    7. fold              at 0.0.1            -> fold_tiles
//    8. pipeline          at 0.0.1            -> pipeline
//    9. specialise_warps  at 0.0.1            -> pipeline sizes=(64,), stages=5
//   10. stage             at 0.0.1.0          -> store
//   11. tma_load          at 0.0.1.0.0.0      -> copy
//   12. tma_load          at 0.0.1.0.1.0      -> copy
//   13. tile              at 0.0.1.0.2        -> map_at@warpgroup sizes=(1, 64, 64)
//   14. wgmma_f16         at 0.0.1.0.2.0      -> mma

#ifndef RISE_EMULATOR
DEVICE void wgmma_f16_n64_tb(f32* c, u64 a, u64 b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21,"
      "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
      "}, %32, %33, 1, 1, 1, 0, 1;"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7]),
        "+f"(c[8]), "+f"(c[9]), "+f"(c[10]), "+f"(c[11]), "+f"(c[12]), "+f"(c[13]), "+f"(c[14]),
        "+f"(c[15]), "+f"(c[16]), "+f"(c[17]), "+f"(c[18]), "+f"(c[19]), "+f"(c[20]), "+f"(c[21]),
        "+f"(c[22]), "+f"(c[23]), "+f"(c[24]), "+f"(c[25]), "+f"(c[26]), "+f"(c[27]), "+f"(c[28]),
        "+f"(c[29]), "+f"(c[30]), "+f"(c[31])
      : "l"(a), "l"(b));
}
#endif

extern "C" __global__ void __launch_bounds__(256, 2) compute_out(
    const __grid_constant__ TensorMap arrays_map,
    const __grid_constant__ TensorMap arrays_2_map,
    const __grid_constant__ TensorMap out_map) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int warp = shuffle_from(int(threadIdx.x / 32), 0), lane = threadIdx.x % 32;
  const u32 barriers = smem_address + 98304;
  if (warp == 4 && elect_one()) {
    prefetch_tensor_map(&arrays_map);
    prefetch_tensor_map(&arrays_2_map);
    prefetch_tensor_map(&out_map);
    #pragma unroll
    for (int s = 0; s < 5; s++) {
      barrier_init(barriers + 8 * s, 1);
      barrier_init(barriers + 40 + 8 * s, 4);
    }
    barrier_init_fence();
  }
  __syncthreads();
  await_earlier_kernels();
  int stage = 0, phase = 0;
  if (warp >= 4) {
    release_registers<40>();
    if (warp == 4 && elect_one()) {
      for (int tile = blockIdx.x; tile < 16384; tile += gridDim.x) {
        barrier_wait(barriers + 40 + 8 * stage, phase ^ 1);
        barrier_expect(barriers + 8 * stage, 16384);
        tma_load(smem_address + stage * 8192, &arrays_map, barriers + 8 * stage, 0, 0, tile);
        tma_load(smem_address + stage * 8192 + 40960, &arrays_2_map, barriers + 8 * stage, 0, 0, tile);
        if (++stage == 5) stage = 0, phase ^= 1;
      }
    }
  } else {
    claim_registers<216>();
    for (int tile = blockIdx.x; tile < 16384; tile += gridDim.x) {
      f32 acc[32];
      #pragma unroll
      for (int slot = 0; slot < 32; slot++) {
        acc[slot] = 0.0f;
      }
      barrier_wait(barriers + 8 * stage, phase);
      wgmma_fence();
      #pragma unroll
      for (int k_step = 0; k_step < 4; k_step++) {
        wgmma_f16_n64_tb(&acc[0],
            matrix_descriptor(smem_address, 16, 1024, stage * 512 + k_step * 2),
            matrix_descriptor(smem_address, 8192, 1024, stage * 512 + k_step * 128 + 2560));
      }
      wgmma_commit();
      wgmma_wait<1>();
      if (0 > 0 && lane < 1) barrier_arrive(barriers + 40 + 8 * (stage >= 1 ? stage - 1 : stage + 5 - 1));
      if (++stage == 5) stage = 0, phase ^= 1;
      wgmma_wait<0>();
      #pragma unroll
      for (int slot = 0; slot < 32; slot++) {
        pin(acc[slot]);
      }
      if (lane < 1) barrier_arrive(barriers + 40 + 8 * (stage >= 1 ? stage - 1 : stage + 5 - 1));
      f16 results[32];
      #pragma unroll
      for (int run = 0; run < 16; run++) {
        #pragma unroll
        for (int e = 0; e < 2; e++) {
          const f16 v = to_f16(acc[run * 2 + e]);
          results[run * 2 + e] = v;
        }
      }
      if (0 == 0 && elect_one()) tma_store_wait_read<0>();
      if (elect_one()) tma_store_wait_read<1>();
      __syncwarp();
      #pragma unroll
      for (int quad = 0; quad < 4; quad++) {
        const f16* r = &results[quad * 8];
        stmatrix(smem_address + warp * 4096 + ((lane / 8) % 2) * 1024 + (lane % 8) * 128 + 81920 + ((quad * 2 + (lane / 16)) ^ (lane % 8)) * 16, pack(r[0], r[1]), pack(r[2], r[3]), pack(r[4], r[5]), pack(r[6], r[7]));
      }
      async_proxy_fence();
      __syncwarp();
      if (elect_one()) {
        tma_store(&out_map, smem_address + warp * 4096 + 81920, 0, warp * 16, tile);
        tma_store_commit();
      }
    }
    if (elect_one()) tma_store_wait_read<0>();
  }
}
