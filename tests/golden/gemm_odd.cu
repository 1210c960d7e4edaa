// Derivation for sm_90
// out: [4097][4099]f16 = gen(i, j) red(k) of arrays, arrays_2
//    1. repack            at root             -> store
//    2. tile              at 0.0              -> map_blocks sizes=(1, 1536), threads=192
//    3. tile              at 0.0.0            -> map_at@thread sizes=(1, 8)
//    4. vectorise         at 0.0.0.0          -> vector
//    5. tile              at 1.0              -> map_blocks sizes=(1, 1536), threads=192
//    6. tile              at 1.0.0            -> map_at@thread sizes=(1, 8)
//    7. vectorise         at 1.0.0.0          -> vector
//    8. tile              at 2                -> map_blocks sizes=(192, 176), threads=384, resident=1, band=4, cluster=(2, 1)
//    9. as_matrix         at 2.0              -> as_matrix
//   10. stage_result      at 2.0              -> as_matrix
//   11. stmatrix          at 2.0              -> as_matrix
//   12. hoist             at 2.0.0            -> map_fragment
//   13. fold              at 2.0.0.1          -> fold_tiles
//   14. pipeline          at 2.0.0.1          -> pipeline
//   15. specialise_warps  at 2.0.0.1          -> pipeline sizes=(64,), stages=4
//   16. stage             at 2.0.0.1.0        -> store
//   17. tma_load          at 2.0.0.1.0.0.0    -> copy
//   18. tma_load          at 2.0.0.1.0.1.0    -> copy
//   19. tile              at 2.0.0.1.0.2      -> map_at@warpgroup sizes=(64, 176)
//   20. wgmma_f16         at 2.0.0.1.0.2.0    -> mma

#ifndef RISE_EMULATOR
DEVICE void wgmma_f16_n176_tb(f32* c, u64 a, u64 b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n176k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21,"
      "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41,"
      "%42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61,"
      "%62, %63, %64, %65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81,"
      "%82, %83, %84, %85, %86, %87"
      "}, %88, %89, 1, 1, 1, 0, 1;"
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
        "+f"(c[85]), "+f"(c[86]), "+f"(c[87])
      : "l"(a), "l"(b));
}
#endif

extern "C" __global__ void __launch_bounds__(192) compute_arrays_packed(
    const f16* arrays_,
    f16* arrays_packed) {
  const int thread = threadIdx.x;
  arrays_ = aligned(arrays_);
  arrays_packed = aligned(arrays_packed);
  await_earlier_kernels();
  const int tile = blockIdx.x;
  const int i_tile = tile / 3;
  const int k_tile = tile % 3;
  if (k_tile * 1536 + thread * 8 + 7 < 4101) {
    f16 results[8];
    #pragma unroll
    for (int e = 0; e < 8; e++) {
      const f16 v = arrays_[i_tile * 4101 + k_tile * 1536 + thread * 8 + e];
      results[e] = v;
    }
    store_run<8>(&arrays_packed[i_tile * 4160 + k_tile * 1536 + thread * 8], &results[0]);
  } else {
    #pragma unroll
    for (int e = 0; e < 8; e++) {
      if (k_tile * 1536 + thread * 8 + e < 4101) {
        const f16 v = arrays_[i_tile * 4101 + k_tile * 1536 + thread * 8 + e];
        arrays_packed[i_tile * 4160 + k_tile * 1536 + thread * 8 + e] = v;
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(192) compute_arrays_2_packed(
    const f16* arrays_2_,
    f16* arrays_2_packed) {
  const int thread = threadIdx.x;
  arrays_2_ = aligned(arrays_2_);
  arrays_2_packed = aligned(arrays_2_packed);
  await_earlier_kernels();
  const int tile = blockIdx.x;
  const int k_tile = tile / 3;
  const int j_tile = tile % 3;
  if (j_tile * 1536 + thread * 8 + 7 < 4099) {
    f16 results[8];
    #pragma unroll
    for (int e = 0; e < 8; e++) {
      const f16 v = arrays_2_[k_tile * 4099 + j_tile * 1536 + thread * 8 + e];
      results[e] = v;
    }
    store_run<8>(&arrays_2_packed[k_tile * 4160 + j_tile * 1536 + thread * 8], &results[0]);
  } else {
    #pragma unroll
    for (int e = 0; e < 8; e++) {
      if (j_tile * 1536 + thread * 8 + e < 4099) {
        const f16 v = arrays_2_[k_tile * 4099 + j_tile * 1536 + thread * 8 + e];
        arrays_2_packed[k_tile * 4160 + j_tile * 1536 + thread * 8 + e] = v;
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(512, 1) __cluster_dims__(2, 1, 1) compute_out(
    const __grid_constant__ TensorMap arrays_packed_map,
    const __grid_constant__ TensorMap arrays_2_packed_map,
    f16* out) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int warp = shuffle_from(int(threadIdx.x / 32), 0), lane = threadIdx.x % 32;
  const u32 barriers = smem_address + 221184;
  if (warp == 12 && elect_one()) {
    prefetch_tensor_map(&arrays_packed_map);
    prefetch_tensor_map(&arrays_2_packed_map);
    #pragma unroll
    for (int s = 0; s < 4; s++) {
      barrier_init(barriers + 8 * s, 1);
      barrier_init(barriers + 32 + 8 * s, 24);
    }
    barrier_init_fence();
  }
  cluster_sync();
  out = aligned(out);
  await_earlier_kernels();
  int stage = 0, phase = 0;
  if (warp >= 12) {
    release_registers<40>();
    if (warp == 12 && elect_one()) {
      const int rank = blockIdx.x % 2;
      for (int tile = blockIdx.x / 2; tile < 264; tile += gridDim.x / 2) {
        const int band = tile / 96;
        const int in_band = tile % 96;
        const int i_tile = band * 4 + (in_band % min(-band * 4 + 11, 4));
        const int j_tile = in_band / min(-band * 4 + 11, 4);
        #pragma unroll 1
        for (int step = 0; step < 65; step++) {
          barrier_wait(barriers + 32 + 8 * stage, phase ^ 1);
          barrier_expect(barriers + 8 * stage, 49152);
          tma_load(smem_address + stage * 24576, &arrays_packed_map, barriers + 8 * stage, step * 64, i_tile * 384 + rank * 192);
          #pragma unroll
          for (int panel = 0; panel < 3; panel++) {
            tma_multicast(smem_address + stage * 24576 + panel * 8192 + rank * 4096 + 98304, &arrays_2_packed_map, barriers + 8 * stage, 3, j_tile * 176 + panel * 64, step * 64 + rank * 32);
          }
          if (++stage == 4) stage = 0, phase ^= 1;
        }
      }
    }
  } else {
    claim_registers<152>();
    const int rank = blockIdx.x % 2;
    for (int tile = blockIdx.x / 2; tile < 264; tile += gridDim.x / 2) {
      const int band = tile / 96;
      const int in_band = tile % 96;
      const int i_tile = band * 4 + (in_band % min(-band * 4 + 11, 4));
      const int j_tile = in_band / min(-band * 4 + 11, 4);
      f32 acc[88];
      #pragma unroll
      for (int slot = 0; slot < 88; slot++) {
        acc[slot] = 0.0f;
      }
      #pragma unroll 1
      for (int step = 0; step < 65; step++) {
        barrier_wait(barriers + 8 * stage, phase);
        wgmma_fence();
        #pragma unroll
        for (int k_step = 0; k_step < 4; k_step++) {
          wgmma_f16_n176_tb(&acc[0],
              matrix_descriptor(smem_address, 16, 1024, stage * 1536 + (warp / 4) * 512 + k_step * 2),
              matrix_descriptor(smem_address, 8192, 1024, stage * 1536 + k_step * 128 + 6144));
        }
        wgmma_commit();
        wgmma_wait<1>();
        if (step > 0 && lane < 2) barrier_arrive_at(barriers + 32 + 8 * (stage >= 1 ? stage - 1 : stage + 4 - 1), lane);
        if (++stage == 4) stage = 0, phase ^= 1;
      }
      wgmma_wait<0>();
      #pragma unroll
      for (int slot = 0; slot < 88; slot++) {
        pin(acc[slot]);
      }
      if (lane < 2) barrier_arrive_at(barriers + 32 + 8 * (stage >= 1 ? stage - 1 : stage + 4 - 1), lane);
      f16 results[88];
      #pragma unroll
      for (int run = 0; run < 44; run++) {
        #pragma unroll
        for (int e = 0; e < 2; e++) {
          const f16 v = to_f16(acc[run * 2 + e]);
          results[run * 2 + e] = v;
        }
      }
      #pragma unroll
      for (int panel = 0; panel < 2; panel++) {
        __syncwarp();
        #pragma unroll
        for (int quad = 0; quad < 4; quad++) {
          const f16* r = &results[panel * 32 + quad * 8];
          stmatrix(smem_address + warp * 2048 + ((lane / 8) % 2) * 1024 + (lane % 8) * 128 + 196608 + ((quad * 2 + (lane / 16)) ^ (lane % 8)) * 16, pack(r[0], r[1]), pack(r[2], r[3]), pack(r[4], r[5]), pack(r[6], r[7]));
        }
        __syncwarp();
        #pragma unroll
        for (int turn = 0; turn < 32; turn++) {
          if (i_tile * 384 + rank * 192 + warp * 16 + (turn / 2) < 4097 && j_tile * 176 + panel * 64 + (turn % 2) * 32 + lane < 4099) {
            store_vector<1>(&out[i_tile * 1574016 + rank * 787008 + warp * 65584 + (turn / 2) * 4099 + j_tile * 176 + panel * 64 + (turn % 2) * 32 + lane], load_vector<1>((f16*)(smem + warp * 2048 + (turn / 2) * 128 + (lane % 8) * 2 + 196608 + (((turn % 2) * 4 + (lane / 8)) ^ ((turn / 2) % 8)) * 16)));
          }
        }
      }
      __syncwarp();
      #pragma unroll
      for (int quad = 0; quad < 2; quad++) {
        const f16* r = &results[quad * 8 + 64];
        stmatrix(smem_address + warp * 2048 + ((lane / 8) % 2) * 512 + (lane % 8) * 64 + 196608 + ((quad * 2 + (lane / 16)) ^ ((lane % 8) / 2)) * 16, pack(r[0], r[1]), pack(r[2], r[3]), pack(r[4], r[5]), pack(r[6], r[7]));
      }
      __syncwarp();
      #pragma unroll
      for (int turn = 0; turn < 16; turn++) {
        if (i_tile * 384 + rank * 192 + warp * 16 + turn < 4097 && j_tile * 176 + lane + 128 < 4099) {
          store_vector<1>(&out[i_tile * 1574016 + rank * 787008 + warp * 65584 + turn * 4099 + j_tile * 176 + lane + 128], load_vector<1>((f16*)(smem + warp * 2048 + turn * 64 + (lane % 8) * 2 + 196608 + ((lane / 8) ^ ((turn / 2) % 4)) * 16)));
        }
      }
      __syncwarp();
      const f16* r = &results[80];
      stmatrix(smem_address + warp * 2048 + ((lane / 8) % 2) * 256 + (lane % 8) * 32 + 196608 + ((lane / 16) ^ ((lane % 8) / 4)) * 16, pack(r[0], r[1]), pack(r[2], r[3]), pack(r[4], r[5]), pack(r[6], r[7]));
      __syncwarp();
      #pragma unroll
      for (int turn = 0; turn < 8; turn++) {
        if (i_tile * 384 + rank * 192 + warp * 16 + turn * 2 + (lane / 16) < 4097 && j_tile * 176 + (lane % 16) + 160 < 4099) {
          store_vector<1>(&out[i_tile * 1574016 + rank * 787008 + warp * 65584 + turn * 8198 + (lane / 16) * 4099 + j_tile * 176 + (lane % 16) + 160], load_vector<1>((f16*)(smem + warp * 2048 + turn * 64 + (lane / 16) * 32 + (lane % 8) * 2 + 196608 + (((lane % 16) / 8) ^ ((turn / 2) % 2)) * 16)));
        }
      }
    }
  }
  cluster_sync();  // A block must outlive the copies and arrivals that others send to it.
}
