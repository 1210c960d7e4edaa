// Derivation for sm_90
// out: [4096][4096]f16 = gen(i, j) red(k) of arrays, arrays_2
//    1. tile              at root             -> map_blocks sizes=(128, 256), threads=256, resident=1, band=8, cluster=(2, 1)
//    2. as_matrix         at 0                -> as_matrix
//    3. stage_result      at 0                -> as_matrix
//    4. stmatrix          at 0                -> as_matrix
//    5. tma_store         at 0                -> as_matrix buffers=2
//    6. hoist             at 0.0              -> map_fragment
//    7. fold              at 0.0.1            -> fold_tiles
//    8. pipeline          at 0.0.1            -> pipeline
//    9. specialise_warps  at 0.0.1            -> pipeline sizes=(64,), stages=4
//   10. stage             at 0.0.1.0          -> store
//   11. tma_load          at 0.0.1.0.0.0      -> copy
//   12. tma_load          at 0.0.1.0.1.0      -> copy
//   13. tile              at 0.0.1.0.2        -> map_at@warpgroup sizes=(64, 256)
//   14. wgmma_f16         at 0.0.1.0.2.0      -> mma

#ifndef RISE_EMULATOR
DEVICE void wgmma_f16_n256_tb(f32* c, u64 a, u64 b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21,"
      "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41,"
      "%42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61,"
      "%62, %63, %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81,"
      "%82, %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98, %99, %100,"
      "%101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116,"
      "%117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
      "}, %128, %129, 1, 1, 1, 0, 1;"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7]),
        "+f"(c[8]), "+f"(c[9]), "+f"(c[10]), "+f"(c[11]), "+f"(c[12]), "+f"(c[13]), "+f"(c[14]),
        "+f"(c[15]), "+f"(c[16]), "+f"(c[17]), "+f"(c[18]), "+f"(c[19]), "+f"(c[20]), "+f"(c[21]),
        "+f"(c[22]), "+f"(c[23]), "+f"(c[24]), "+f"(c[25]), "+f"(c[26]), "+f"(c[27]), "+f"(c[28]),
        "+f"(c[29]), "+f"(c[30]), "+f"(c[31]), "+f"(c[32]), "+f"(c[33]), "+f"(c[34]), "+f"(c[35]),
        "+f"(c[36]), "+f"(c[37]), "+f"(c[38]), "+f"(c[39]), "+f"(c[40]), "+f"(c[41]), "+f"(c[42]),
        "+f"(c[43]), "+f"(c[44]), "+f"(c[45]), "+f"(c[46]), "+f"(c[47]), "+f"(c[48]), "+f"(c[49]),
        "+f"(c[50]), "+f"(c[51]), "+f"(c[52]), "+f"(c[53]), "+f"(c[54]), "+f"(c[55]), "+f"(c[56]),
        "+f"(c[57]), "+f"(c[58]), "+f"(c[59]), "+f"(c[60]), "+f"(c[61]), "+f"(c[62]), "+f"(c[63]),
        "+f"(c[64]), "+f"(c[65]), "+f"(c[66]), "+f"(c[67]), "+f"(c[68]), "+f"(c[69]), "+f"(c[70]),
        "+f"(c[71]), "+f"(c[72]), "+f"(c[73]), "+f"(c[74]), "+f"(c[75]), "+f"(c[76]), "+f"(c[77]),
        "+f"(c[78]), "+f"(c[79]), "+f"(c[80]), "+f"(c[81]), "+f"(c[82]), "+f"(c[83]), "+f"(c[84]),
        "+f"(c[85]), "+f"(c[86]), "+f"(c[87]), "+f"(c[88]), "+f"(c[89]), "+f"(c[90]), "+f"(c[91]),
        "+f"(c[92]), "+f"(c[93]), "+f"(c[94]), "+f"(c[95]), "+f"(c[96]), "+f"(c[97]), "+f"(c[98]),
        "+f"(c[99]), "+f"(c[100]), "+f"(c[101]), "+f"(c[102]), "+f"(c[103]), "+f"(c[104]), "+f"(c[105]),
        "+f"(c[106]), "+f"(c[107]), "+f"(c[108]), "+f"(c[109]), "+f"(c[110]), "+f"(c[111]), "+f"(c[112]),
        "+f"(c[113]), "+f"(c[114]), "+f"(c[115]), "+f"(c[116]), "+f"(c[117]), "+f"(c[118]), "+f"(c[119]),
        "+f"(c[120]), "+f"(c[121]), "+f"(c[122]), "+f"(c[123]), "+f"(c[124]), "+f"(c[125]), "+f"(c[126]),
        "+f"(c[127])
      : "l"(a), "l"(b));
}
#endif

extern "C" __global__ void __launch_bounds__(384, 1) __cluster_dims__(2, 1, 1) compute_out(
    const __grid_constant__ TensorMap arrays_map,
    const __grid_constant__ TensorMap arrays_2_map,
    const __grid_constant__ TensorMap out_map) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int warp = shuffle_from(int(threadIdx.x / 32), 0), lane = threadIdx.x % 32;
  const u32 barriers = smem_address + 229376;
  if (warp == 8 && elect_one()) {
    prefetch_tensor_map(&arrays_map);
    prefetch_tensor_map(&arrays_2_map);
    prefetch_tensor_map(&out_map);
    #pragma unroll
    for (int s = 0; s < 4; s++) {
      barrier_init(barriers + 8 * s, 1);
      barrier_init(barriers + 32 + 8 * s, 16);
    }
    barrier_init_fence();
  }
  cluster_sync();
  await_earlier_kernels();
  int stage = 0, phase = 0;
  if (warp >= 8) {
    release_registers<40>();
    if (warp == 8 && elect_one()) {
      const int rank = blockIdx.x % 2;
      for (int tile = blockIdx.x / 2; tile < 256; tile += gridDim.x / 2) {
        const int band = tile / 128;
        const int in_band = tile % 128;
        const int i_tile = band * 8 + (in_band % 8);
        const int j_tile = in_band / 8;
        #pragma unroll 1
        for (int step = 0; step < 64; step++) {
          barrier_wait(barriers + 32 + 8 * stage, phase ^ 1);
          barrier_expect(barriers + 8 * stage, 49152);
          tma_load(smem_address + stage * 16384, &arrays_map, barriers + 8 * stage, step * 64, i_tile * 256 + rank * 128);
          #pragma unroll
          for (int panel = 0; panel < 4; panel++) {
            tma_multicast(smem_address + stage * 32768 + panel * 8192 + rank * 4096 + 65536, &arrays_2_map, barriers + 8 * stage, 3, j_tile * 256 + panel * 64, step * 64 + rank * 32);
          }
          if (++stage == 4) stage = 0, phase ^= 1;
        }
      }
    }
  } else {
    claim_registers<232>();
    const int rank = blockIdx.x % 2;
    for (int tile = blockIdx.x / 2; tile < 256; tile += gridDim.x / 2) {
      const int band = tile / 128;
      const int in_band = tile % 128;
      const int i_tile = band * 8 + (in_band % 8);
      const int j_tile = in_band / 8;
      f32 acc[128];
      #pragma unroll
      for (int slot = 0; slot < 128; slot++) {
        acc[slot] = 0.0f;
      }
      #pragma unroll 1
      for (int step = 0; step < 64; step++) {
        barrier_wait(barriers + 8 * stage, phase);
        wgmma_fence();
        #pragma unroll
        for (int k_step = 0; k_step < 4; k_step++) {
          wgmma_f16_n256_tb(&acc[0],
              matrix_descriptor(smem_address, 16, 1024, stage * 1024 + (warp / 4) * 512 + k_step * 2),
              matrix_descriptor(smem_address, 8192, 1024, stage * 2048 + k_step * 128 + 4096));
        }
        wgmma_commit();
        wgmma_wait<1>();
        if (step > 0 && lane < 2) barrier_arrive_at(barriers + 32 + 8 * (stage >= 1 ? stage - 1 : stage + 4 - 1), lane);
        if (++stage == 4) stage = 0, phase ^= 1;
      }
      wgmma_wait<0>();
      #pragma unroll
      for (int slot = 0; slot < 128; slot++) {
        pin(acc[slot]);
      }
      if (lane < 2) barrier_arrive_at(barriers + 32 + 8 * (stage >= 1 ? stage - 1 : stage + 4 - 1), lane);
      f16 results[128];
      #pragma unroll
      for (int run = 0; run < 64; run++) {
        #pragma unroll
        for (int e = 0; e < 2; e++) {
          const f16 v = to_f16(acc[run * 2 + e]);
          results[run * 2 + e] = v;
        }
      }
      #pragma unroll
      for (int panel = 0; panel < 4; panel++) {
        if (elect_one()) tma_store_wait_read<1>();
        __syncwarp();
        #pragma unroll
        for (int quad = 0; quad < 4; quad++) {
          const f16* r = &results[panel * 32 + quad * 8];
          stmatrix(smem_address + warp * 4096 + (panel % 2) * 2048 + ((lane / 8) % 2) * 1024 + (lane % 8) * 128 + 196608 + ((quad * 2 + (lane / 16)) ^ (lane % 8)) * 16, pack(r[0], r[1]), pack(r[2], r[3]), pack(r[4], r[5]), pack(r[6], r[7]));
        }
        async_proxy_fence();
        __syncwarp();
        if (elect_one()) {
          tma_store(&out_map, smem_address + warp * 4096 + (panel % 2) * 2048 + 196608, j_tile * 256 + panel * 64, i_tile * 256 + rank * 128 + warp * 16);
          tma_store_commit();
        }
      }
    }
    if (elect_one()) tma_store_wait_read<0>();
  }
  cluster_sync();  // A block must outlive the copies and arrivals that others send to it.
}
