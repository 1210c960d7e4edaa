// Derivation for sm_90
// tmp: [1024]f16 = gen(i) red(k) of arrays_2
//    1. tile              at root             -> map_blocks sizes=(8,), threads=128
//    2. form_teams        at 0                -> map_teams sizes=(1,), lanes=16, run=8, turns=4
//    3. spread            at 0.0              -> spread
// out: [1048576]i64 = gen(i) red(k) of arrays, arrays_2, tmp
//    1. tile              at root             -> map_blocks sizes=(192,), threads=384, resident=1, band=8
//    2. reduce_fragment   at 0                -> reduce_fragment size=128
//    3. fold              at 0.1              -> fold_tiles
//    4. pipeline          at 0.1              -> pipeline
//    5. specialise_warps  at 0.1              -> pipeline sizes=(64,), stages=5
//    6. stage             at 0.1.0            -> store
//    7. tma_load          at 0.1.0.0.0        -> copy
//    8. tma_load          at 0.1.0.1.0        -> copy
//    9. tile              at 0.1.0.2          -> map_at@warpgroup sizes=(64, 128)
//   10. wgmma_f16         at 0.1.0.2.0        -> mma

#ifndef RISE_EMULATOR
DEVICE void wgmma_f16_n128(f32* c, u64 a, u64 b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21,"
      "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41,"
      "%42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61,"
      "%62, %63"
      "}, %64, %65, 1, 1, 1, 0, 0;"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7]),
        "+f"(c[8]), "+f"(c[9]), "+f"(c[10]), "+f"(c[11]), "+f"(c[12]), "+f"(c[13]), "+f"(c[14]),
        "+f"(c[15]), "+f"(c[16]), "+f"(c[17]), "+f"(c[18]), "+f"(c[19]), "+f"(c[20]), "+f"(c[21]),
        "+f"(c[22]), "+f"(c[23]), "+f"(c[24]), "+f"(c[25]), "+f"(c[26]), "+f"(c[27]), "+f"(c[28]),
        "+f"(c[29]), "+f"(c[30]), "+f"(c[31]), "+f"(c[32]), "+f"(c[33]), "+f"(c[34]), "+f"(c[35]),
        "+f"(c[36]), "+f"(c[37]), "+f"(c[38]), "+f"(c[39]), "+f"(c[40]), "+f"(c[41]), "+f"(c[42]),
        "+f"(c[43]), "+f"(c[44]), "+f"(c[45]), "+f"(c[46]), "+f"(c[47]), "+f"(c[48]), "+f"(c[49]),
        "+f"(c[50]), "+f"(c[51]), "+f"(c[52]), "+f"(c[53]), "+f"(c[54]), "+f"(c[55]), "+f"(c[56]),
        "+f"(c[57]), "+f"(c[58]), "+f"(c[59]), "+f"(c[60]), "+f"(c[61]), "+f"(c[62]), "+f"(c[63])
      : "l"(a), "l"(b));
}
#endif

extern "C" __global__ void __launch_bounds__(128) compute_tmp(
    const f16* __restrict__ arrays_2_,
    f16* __restrict__ tmp) {
  const int thread = threadIdx.x;
  tmp = aligned(tmp);
  const int tile = blockIdx.x;
  const int i = tile * 8 + (thread / 16);
  f32 total[1];
  total[0] = 0.0f;
  f16 arrays_2_run[8];
  load_run<8>(&arrays_2_run[0], &arrays_2_[i * 128 + (thread % 16) * 8]);
  #pragma unroll
  for (int e = 0; e < 8; e++) {
    const f32 v = to_f32(arrays_2_run[e]);
    const f32 v1 = fmaf(v, v, total[0]);
    total[0] = v1;
  }
  #pragma unroll
  for (int level = 0; level < 4; level++) {
    const f32 v = shuffle_down(total[0], 1 << level);
    const f32 v1 = __fadd_rn(total[0], v);
    total[0] = v1;
  }
  total[0] = shuffle_from(total[0], -(thread % 16) + (thread % 32));
  if (thread % 16 < 1) {
    const f16 v = to_f16(total[0]);
    tmp[i] = v;
  }
}

extern "C" __global__ void __launch_bounds__(512, 1) compute_out(
    const __grid_constant__ TensorMap arrays_map,
    const __grid_constant__ TensorMap arrays_2_map,
    const f16* tmp,
    i64* out) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int warp = shuffle_from(int(threadIdx.x / 32), 0), lane = threadIdx.x % 32;
  const u32 barriers = smem_address + 204800;
  if (warp == 12 && elect_one()) {
    prefetch_tensor_map(&arrays_map);
    prefetch_tensor_map(&arrays_2_map);
    #pragma unroll
    for (int s = 0; s < 5; s++) {
      barrier_init(barriers + 8 * s, 1);
      barrier_init(barriers + 40 + 8 * s, 12);
    }
    barrier_init_fence();
  }
  __syncthreads();
  out = aligned(out);
  await_earlier_kernels();
  int stage = 0, phase = 0;
  if (warp >= 12) {
    release_registers<40>();
    if (warp == 12 && elect_one()) {
      for (int tile = blockIdx.x; tile < 5462; tile += gridDim.x) {
        #pragma unroll 1
        for (int k_tile = 0; k_tile < 8; k_tile++) {
          #pragma unroll 1
          for (int step = 0; step < 2; step++) {
            barrier_wait(barriers + 40 + 8 * stage, phase ^ 1);
            barrier_expect(barriers + 8 * stage, 40960);
            tma_load(smem_address + stage * 24576, &arrays_map, barriers + 8 * stage, step * 64, tile * 192);
            tma_load(smem_address + stage * 16384 + 122880, &arrays_2_map, barriers + 8 * stage, step * 64, k_tile * 128);
            if (++stage == 5) stage = 0, phase ^= 1;
          }
        }
      }
    }
  } else {
    claim_registers<152>();
    for (int tile = blockIdx.x; tile < 5462; tile += gridDim.x) {
      f16 total[64];
      i32 total1[64];
      #pragma unroll
      for (int slot = 0; slot < 64; slot++) {
        if ((slot / 4) * 8 + (slot % 2) == 0) {
          total[((slot / 2) % 2) * 8] = f16{0x7c00};
          total1[((slot / 2) % 2) * 8] = 0;
        }
      }
      #pragma unroll 1
      for (int k_tile = 0; k_tile < 8; k_tile++) {
        f32 acc[64];
        #pragma unroll
        for (int slot = 0; slot < 64; slot++) {
          acc[slot] = 0.0f;
        }
        #pragma unroll 1
        for (int step = 0; step < 2; step++) {
          barrier_wait(barriers + 8 * stage, phase);
          wgmma_fence();
          #pragma unroll
          for (int k_step = 0; k_step < 4; k_step++) {
            wgmma_f16_n128(&acc[0],
                matrix_descriptor(smem_address, 16, 1024, stage * 1536 + (warp / 4) * 512 + k_step * 2),
                matrix_descriptor(smem_address, 16, 1024, stage * 1024 + k_step * 2 + 7680));
          }
          wgmma_commit();
          wgmma_wait<1>();
          if (step > 0 && lane < 1) barrier_arrive(barriers + 40 + 8 * (stage >= 1 ? stage - 1 : stage + 5 - 1));
          if (++stage == 5) stage = 0, phase ^= 1;
        }
        wgmma_wait<0>();
        #pragma unroll
        for (int slot = 0; slot < 64; slot++) {
          pin(acc[slot]);
        }
        if (lane < 1) barrier_arrive(barriers + 40 + 8 * (stage >= 1 ? stage - 1 : stage + 5 - 1));
        #pragma unroll
        for (int run = 0; run < 32; run++) {
          f16 tmp_run[2];
          load_run<2>(&tmp_run[0], &tmp[k_tile * 128 + (run / 2) * 8 + (lane % 4) * 2]);
          #pragma unroll
          for (int e = 0; e < 2; e++) {
            const f16 v = to_f16(acc[run * 2 + e]);
            const f16 v1 = multiply_f16(f16{0x4000}, v);
            const f16 v2 = subtract_f16(tmp_run[e], v1);
            const i32 v3 = i32(i64(k_tile * 128 + (run / 2) * 8 + (lane % 4) * 2 + e));
            const bool v4 = at_most_f16(total[(run % 2) * 8], v2);
            const bool v5 = !at_most_f16(total[(run % 2) * 8], total[(run % 2) * 8]);
            const bool v6 = v4 || v5;
            const f16 v7 = v6 ? total[(run % 2) * 8] : v2;
            const i32 v8 = v6 ? total1[(run % 2) * 8] : v3;
            total[(run % 2) * 8] = v7;
            total1[(run % 2) * 8] = v8;
          }
        }
      }
      #pragma unroll
      for (int slot = 0; slot < 64; slot++) {
        if ((slot / 4) * 8 + (slot % 2) == 0) {
          #pragma unroll
          for (int level = 0; level < 2; level++) {
            const f16 v = shuffle_down(total[((slot / 2) % 2) * 8], 1 << level);
            const i32 v1 = shuffle_down(total1[((slot / 2) % 2) * 8], 1 << level);
            const bool v2 = total1[((slot / 2) % 2) * 8] <= v1;
            const bool v3 = at_most_f16(total[((slot / 2) % 2) * 8], v);
            const bool v4 = !at_most_f16(total[((slot / 2) % 2) * 8], total[((slot / 2) % 2) * 8]);
            const bool v5 = v3 || v4;
            const bool v6 = at_most_f16(v, total[((slot / 2) % 2) * 8]);
            const bool v7 = !at_most_f16(v, v);
            const bool v8 = v6 || v7;
            const bool v9 = !v8;
            const bool v10 = v2 ? v5 : v9;
            const f16 v11 = v10 ? total[((slot / 2) % 2) * 8] : v;
            const i32 v12 = v10 ? total1[((slot / 2) % 2) * 8] : v1;
            total[((slot / 2) % 2) * 8] = v11;
            total1[((slot / 2) % 2) * 8] = v12;
          }
          if (lane % 4 < 1) {
            if (tile * 192 + warp * 16 + ((slot / 2) % 2) * 8 + (lane / 4) < 1048576) {
              const i64 v = i64(total1[((slot / 2) % 2) * 8]);
              out[tile * 192 + warp * 16 + ((slot / 2) % 2) * 8 + (lane / 4)] = v;
            }
          }
        }
      }
    }
  }
}
