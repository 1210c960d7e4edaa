// Derivation for sm_90
// out: [2048][2048]f32 = gen(i, j) red(k) of arrays, arrays_2
//    1. tile              at root             -> map_blocks sizes=(128, 256), threads=256, band=8, resident=1
//    2. as_matrix         at 0                -> as_matrix
//    3. fold              at 0.0              -> fold_tiles
//    4. pipeline          at 0.0              -> pipeline
//    5. specialise_warps  at 0.0              -> pipeline sizes=(32,), stages=4
//    6. stage             at 0.0.0            -> store
//    7. tma_load          at 0.0.0.0.0        -> copy
//    8. tma_load          at 0.0.0.1.0        -> copy
//    9. tile              at 0.0.0.2          -> map_at@thread sizes=(16, 8), runs=(1, 4)

extern "C" __global__ void __launch_bounds__(384, 1) compute_out(
    const __grid_constant__ TensorMap arrays_map,
    const __grid_constant__ TensorMap arrays_2_map,
    f32* out) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int warp = shuffle_from(int(threadIdx.x / 32), 0), lane = threadIdx.x % 32;
  const u32 barriers = smem_address + 196608;
  if (warp == 8 && elect_one()) {
    prefetch_tensor_map(&arrays_map);
    prefetch_tensor_map(&arrays_2_map);
    #pragma unroll
    for (int s = 0; s < 4; s++) {
      barrier_init(barriers + 8 * s, 1);
      barrier_init(barriers + 32 + 8 * s, 8);
    }
    barrier_init_fence();
  }
  __syncthreads();
  out = aligned(out);
  await_earlier_kernels();
  int stage = 0, phase = 0;
  if (warp >= 8) {
    release_registers<40>();
    if (warp == 8 && elect_one()) {
      const int tile = blockIdx.x;
      const int band = tile / 64;
      const int in_band = tile % 64;
      const int i_tile = band * 8 + (in_band % 8);
      const int j_tile = in_band / 8;
      #pragma unroll 1
      for (int step = 0; step < 64; step++) {
        barrier_wait(barriers + 32 + 8 * stage, phase ^ 1);
        barrier_expect(barriers + 8 * stage, 49152);
        tma_load(smem_address + stage * 16384, &arrays_map, barriers + 8 * stage, step * 32, i_tile * 128);
        #pragma unroll
        for (int panel = 0; panel < 8; panel++) {
          tma_load(smem_address + stage * 32768 + panel * 4096 + 65536, &arrays_2_map, barriers + 8 * stage, j_tile * 256 + panel * 32, step * 32);
        }
        if (++stage == 4) stage = 0, phase ^= 1;
      }
    }
  } else {
    claim_registers<232>();
    const int tile = blockIdx.x;
    const int band = tile / 64;
    const int in_band = tile % 64;
    const int i_tile = band * 8 + (in_band % 8);
    const int j_tile = in_band / 8;
    f32 acc[128];
    #pragma unroll
    for (int slot = 0; slot < 128; slot++) {
      acc[slot] = __builtin_huge_valf();
    }
    #pragma unroll 1
    for (int step = 0; step < 64; step++) {
      barrier_wait(barriers + 8 * stage, phase);
      #pragma unroll 2
      for (int k = 0; k < 8; k++) {
        f32 operand[64];
        #pragma unroll
        for (int load = 0; load < 16; load++) {
          load_run<4>(&operand[load * 4], (f32*)(smem + stage * 16384 + load * 1024 + warp * 128 + (k ^ warp) * 16));
        }
        f32 operand1[32];
        #pragma unroll
        for (int load = 0; load < 8; load++) {
          load_run<4>(&operand1[load * 4], (f32*)(smem + stage * 32768 + (load % 2) * 16384 + (lane / 8) * 4096 + k * 512 + (load / 2) * 128 + 65536 + ((lane % 8) ^ ((k % 2) * 4 + (load / 2))) * 16));
        }
        #pragma unroll
        for (int e = 0; e < 4; e++) {
          #pragma unroll
          for (int slot = 0; slot < 128; slot++) {
            const f32 v = __fadd_rn(operand[(slot / 8) * 4 + e], operand1[e * 8 + (slot % 8)]);
            const f32 v1 = minimum_f32(acc[slot], v);
            acc[slot] = v1;
          }
        }
      }
      async_proxy_fence();
      __syncwarp();
      if (lane < 1) barrier_arrive(barriers + 32 + 8 * stage);
      if (++stage == 4) stage = 0, phase ^= 1;
    }
    #pragma unroll
    for (int run = 0; run < 32; run++) {
      f32 results[4];
      #pragma unroll
      for (int e = 0; e < 4; e++) {
        results[e] = acc[run * 4 + e];
      }
      store_run<4>(&out[i_tile * 262144 + (run / 2) * 16384 + warp * 2048 + j_tile * 256 + (run % 2) * 128 + lane * 4], &results[0]);
    }
  }
}
