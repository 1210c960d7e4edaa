// Derivation for sm_90
// out: [4][16][4096][128]f16 = gen(i, j, l, m) red(k1) red(k) red(k) of arrays, arrays_2, arrays_3
//    1. tile              at root             -> map_blocks sizes=(1, 1, 192, 128), threads=384, band=1, resident=1
//    2. as_matrix         at 0                -> as_matrix
//    3. stage_result      at 0                -> as_matrix
//    4. stmatrix          at 0                -> as_matrix
//    5. tma_store         at 0                -> as_matrix buffers=2
//    6. fuse_loops        at 0.0              -> map_fragment
//    7. stage_once        at 0.0.1            -> store
//    8. tile              at 0.0.1.0.0        -> map_at@thread sizes=(1, 1, 1, 8)
//    9. vectorise         at 0.0.1.0.0.0      -> vector
//   10. rescale           at 0.0.1.1          -> map_fragment
//   11. pipeline          at 0.0.1.1.1        -> pipeline
//   12. specialise_warps  at 0.0.1.1.1        -> pipeline sizes=(64,), stages=4
//   13. stage_through     at 0.0.1.1.1.0      -> store
//   14. tma_load          at 0.0.1.1.1.0.0.0  -> copy
//   15. tma_load          at 0.0.1.1.1.0.1.0  -> copy
//   16. tile              at 0.0.1.1.1.0.2    -> map_at@warpgroup sizes=(1, 1, 64, 128)
//   17. hold              at 0.0.1.1.1.0.2.0  -> store
//   18. wgmma_f16         at 0.0.1.1.1.0.2.0.0.0 -> mma
//   19. spread_rows       at 0.0.1.1.1.0.2.0.1 -> store
//   20. wgmma_f16_from_registers at 0.0.1.1.1.0.2.0.1.8.1 -> mma

#ifndef RISE_EMULATOR
DEVICE void wgmma_f16_n64(f32* c, u64 a, u64 b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21,"
      "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
      "}, %32, %33, 1, 1, 1, 0, 0;"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7]),
        "+f"(c[8]), "+f"(c[9]), "+f"(c[10]), "+f"(c[11]), "+f"(c[12]), "+f"(c[13]), "+f"(c[14]),
        "+f"(c[15]), "+f"(c[16]), "+f"(c[17]), "+f"(c[18]), "+f"(c[19]), "+f"(c[20]), "+f"(c[21]),
        "+f"(c[22]), "+f"(c[23]), "+f"(c[24]), "+f"(c[25]), "+f"(c[26]), "+f"(c[27]), "+f"(c[28]),
        "+f"(c[29]), "+f"(c[30]), "+f"(c[31])
      : "l"(a), "l"(b));
}
DEVICE void wgmma_f16_from_registers_n128_tb(f32* c, const u32* a, u64 b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21,"
      "%22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41,"
      "%42, %43, %44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61,"
      "%62, %63"
      "}, {%64, %65, %66, %67}, %68, 1, 1, 1, 1;"
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3]), "+f"(c[4]), "+f"(c[5]), "+f"(c[6]), "+f"(c[7]),
        "+f"(c[8]), "+f"(c[9]), "+f"(c[10]), "+f"(c[11]), "+f"(c[12]), "+f"(c[13]), "+f"(c[14]),
        "+f"(c[15]), "+f"(c[16]), "+f"(c[17]), "+f"(c[18]), "+f"(c[19]), "+f"(c[20]), "+f"(c[21]),
        "+f"(c[22]), "+f"(c[23]), "+f"(c[24]), "+f"(c[25]), "+f"(c[26]), "+f"(c[27]), "+f"(c[28]),
        "+f"(c[29]), "+f"(c[30]), "+f"(c[31]), "+f"(c[32]), "+f"(c[33]), "+f"(c[34]), "+f"(c[35]),
        "+f"(c[36]), "+f"(c[37]), "+f"(c[38]), "+f"(c[39]), "+f"(c[40]), "+f"(c[41]), "+f"(c[42]),
        "+f"(c[43]), "+f"(c[44]), "+f"(c[45]), "+f"(c[46]), "+f"(c[47]), "+f"(c[48]), "+f"(c[49]),
        "+f"(c[50]), "+f"(c[51]), "+f"(c[52]), "+f"(c[53]), "+f"(c[54]), "+f"(c[55]), "+f"(c[56]),
        "+f"(c[57]), "+f"(c[58]), "+f"(c[59]), "+f"(c[60]), "+f"(c[61]), "+f"(c[62]), "+f"(c[63])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
}
#endif

extern "C" __global__ void __launch_bounds__(512, 1) compute_out(
    const __grid_constant__ TensorMap arrays_2_map,
    const __grid_constant__ TensorMap arrays_3_map,
    const __grid_constant__ TensorMap out_map,
    const f16* arrays_) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int warp = shuffle_from(int(threadIdx.x / 32), 0), lane = threadIdx.x % 32;
  const u32 barriers = smem_address + 229376;
  if (warp == 12 && elect_one()) {
    prefetch_tensor_map(&arrays_2_map);
    prefetch_tensor_map(&arrays_3_map);
    prefetch_tensor_map(&out_map);
    #pragma unroll
    for (int s = 0; s < 4; s++) {
      barrier_init(barriers + 8 * s, 1);
      barrier_init(barriers + 32 + 8 * s, 12);
    }
    barrier_init_fence();
  }
  __syncthreads();
  await_earlier_kernels();
  int stage = 0, phase = 0;
  if (warp >= 12) {
    release_registers<40>();
    if (warp == 12 && elect_one()) {
      for (int tile = blockIdx.x; tile < 1408; tile += gridDim.x) {
        const int i_tile = tile / 352;
        const int j_tile = (tile / 22) % 16;
        #pragma unroll 1
        for (int step = 0; step < 64; step++) {
          barrier_wait(barriers + 32 + 8 * stage, phase ^ 1);
          barrier_expect(barriers + 8 * stage, 32768);
          #pragma unroll
          for (int panel = 0; panel < 2; panel++) {
            tma_load(smem_address + stage * 16384 + panel * 8192, &arrays_2_map, barriers + 8 * stage, panel * 64, step * 64, j_tile, i_tile);
          }
          #pragma unroll
          for (int panel = 0; panel < 2; panel++) {
            tma_load(smem_address + stage * 16384 + panel * 8192 + 65536, &arrays_3_map, barriers + 8 * stage, panel * 64, step * 64, j_tile, i_tile);
          }
          if (++stage == 4) stage = 0, phase ^= 1;
        }
      }
    }
  } else {
    claim_registers<152>();
    for (int tile = blockIdx.x; tile < 1408; tile += gridDim.x) {
      const int i_tile = tile / 352;
      const int j_tile = (tile / 22) % 16;
      const int l_tile = tile % 22;
      named_barrier(1, 384);
      #pragma unroll
      for (int turn = 0; turn < 8; turn++) {
        if (l_tile * 192 + turn * 24 + warp * 2 + (lane / 16) < 4096) {
          f16 arrays_run[8];
          load_run<8>(&arrays_run[0], &arrays_[i_tile * 8388608 + j_tile * 524288 + l_tile * 24576 + turn * 3072 + warp * 256 + lane * 8]);
          f16 results[8];
          #pragma unroll
          for (int e = 0; e < 8; e++) {
            results[e] = arrays_run[e];
          }
          store_run<8>((f16*)(smem + ((lane % 16) / 8) * 24576 + turn * 3072 + warp * 256 + (lane / 16) * 128 + 131072 + ((lane % 8) ^ ((warp % 4) * 2 + (lane / 16))) * 16), &results[0]);
        } else {
          #pragma unroll
          for (int e = 0; e < 8; e++) {
            if (l_tile * 192 + turn * 24 + warp * 2 + (lane / 16) < 4096) {
              const f16 v = arrays_[i_tile * 8388608 + j_tile * 524288 + l_tile * 24576 + turn * 3072 + warp * 256 + lane * 8 + e];
              *(f16*)(smem + ((lane % 16) / 8) * 24576 + turn * 3072 + warp * 256 + (lane / 16) * 128 + e * 2 + 131072 + ((lane % 8) ^ ((warp % 4) * 2 + (lane / 16))) * 16) = v;
            } else {
              *(f16*)(smem + ((lane % 16) / 8) * 24576 + turn * 3072 + warp * 256 + (lane / 16) * 128 + e * 2 + 131072 + ((lane % 8) ^ ((warp % 4) * 2 + (lane / 16))) * 16) = f16{0x0000};
            }
          }
        }
      }
      async_proxy_fence();
      named_barrier(1, 384);
      f32 acc[64];
      #pragma unroll
      for (int slot = 0; slot < 64; slot++) {
        acc[slot] = 0.0f;
      }
      f32 rows[64];
      #pragma unroll
      for (int slot = 0; slot < 64; slot++) {
        if ((slot / 4) * 8 + (slot % 2) == 0) {
          rows[((slot / 2) % 2) * 8] = (-__builtin_huge_valf());
        }
      }
      f32 rows1[64];
      #pragma unroll
      for (int slot = 0; slot < 64; slot++) {
        if ((slot / 4) * 8 + (slot % 2) == 0) {
          rows1[((slot / 2) % 2) * 8] = 0.0f;
        }
      }
      #pragma unroll 1
      for (int step = 0; step < 64; step++) {
        barrier_wait(barriers + 8 * stage, phase);
        f32 part[32];
        #pragma unroll
        for (int slot = 0; slot < 32; slot++) {
          part[slot] = 0.0f;
        }
        wgmma_fence();
        #pragma unroll
        for (int k_step = 0; k_step < 8; k_step++) {
          wgmma_f16_n64(&part[0],
              matrix_descriptor(smem_address, 16, 1024, (k_step / 4) * 1536 + (warp / 4) * 512 + (k_step % 4) * 2 + 8192),
              matrix_descriptor(smem_address, 16, 1024, stage * 1024 + (k_step / 4) * 512 + (k_step % 4) * 2));
        }
        wgmma_commit();
        wgmma_wait<0>();
        #pragma unroll
        for (int slot = 0; slot < 32; slot++) {
          pin(part[slot]);
        }
        f32 values[32];
        #pragma unroll
        for (int run = 0; run < 16; run++) {
          #pragma unroll
          for (int e = 0; e < 2; e++) {
            const f16 v = to_f16(part[run * 2 + e]);
            const f16 v1 = to_f16(__fmul_rn(to_f32(v), 0.08839779f));
            const f32 v2 = to_f32(v1);
            values[run * 2 + e] = v2;
          }
        }
        f32 rows2[64];
        #pragma unroll
        for (int slot = 0; slot < 32; slot++) {
          if ((slot / 4) * 8 + (slot % 2) == 0) {
            rows2[((slot / 2) % 2) * 8] = (-__builtin_huge_valf());
          }
        }
        #pragma unroll
        for (int run = 0; run < 16; run++) {
          #pragma unroll
          for (int e = 0; e < 2; e++) {
            const f32 v = maximum_f32(rows2[(run % 2) * 8], values[run * 2 + e]);
            rows2[(run % 2) * 8] = v;
          }
        }
        #pragma unroll
        for (int slot = 0; slot < 32; slot++) {
          if ((slot / 4) * 8 + (slot % 2) == 0) {
            #pragma unroll
            for (int level = 0; level < 2; level++) {
              const f32 v = shuffle_down(rows2[((slot / 2) % 2) * 8], 1 << level);
              const f32 v1 = maximum_f32(rows2[((slot / 2) % 2) * 8], v);
              rows2[((slot / 2) % 2) * 8] = v1;
            }
            rows2[((slot / 2) % 2) * 8] = shuffle_from(rows2[((slot / 2) % 2) * 8], (lane / 4) * 4);
          }
        }
        f32 rows3[64];
        #pragma unroll
        for (int slot = 0; slot < 32; slot++) {
          if ((slot / 4) * 8 + (slot % 2) == 0) {
            const f32 v = maximum_f32(rows[((slot / 2) % 2) * 8], rows2[((slot / 2) % 2) * 8]);
            rows3[((slot / 2) % 2) * 8] = v;
          }
        }
        f32 rows4[64];
        #pragma unroll
        for (int slot = 0; slot < 32; slot++) {
          if ((slot / 4) * 8 + (slot % 2) == 0) {
            const bool v = rows3[((slot / 2) % 2) * 8] == (-__builtin_huge_valf());
            const f32 v1 = v ? 0.0f : rows3[((slot / 2) % 2) * 8];
            rows4[((slot / 2) % 2) * 8] = v1;
          }
        }
        f32 values1[32];
        #pragma unroll
        for (int run = 0; run < 16; run++) {
          #pragma unroll
          for (int e = 0; e < 2; e++) {
            const f32 v = __fsub_rn(values[run * 2 + e], rows4[(run % 2) * 8]);
            const f32 v1 = __fmul_rn(v, 1.442695f);
            const f32 v2 = exp2_flushed(v1);
            values1[run * 2 + e] = v2;
          }
        }
        f32 rows5[64];
        #pragma unroll
        for (int slot = 0; slot < 32; slot++) {
          if ((slot / 4) * 8 + (slot % 2) == 0) {
            const f32 v = __fsub_rn(rows[((slot / 2) % 2) * 8], rows4[((slot / 2) % 2) * 8]);
            const f32 v1 = __fmul_rn(v, 1.442695f);
            const f32 v2 = exp2_flushed(v1);
            rows5[((slot / 2) % 2) * 8] = v2;
          }
        }
        f32 rows6[64];
        #pragma unroll
        for (int slot = 0; slot < 32; slot++) {
          if ((slot / 4) * 8 + (slot % 2) == 0) {
            rows6[((slot / 2) % 2) * 8] = 0.0f;
          }
        }
        #pragma unroll
        for (int run = 0; run < 16; run++) {
          #pragma unroll
          for (int e = 0; e < 2; e++) {
            const f32 v = __fadd_rn(rows6[(run % 2) * 8], values1[run * 2 + e]);
            rows6[(run % 2) * 8] = v;
          }
        }
        #pragma unroll
        for (int slot = 0; slot < 32; slot++) {
          if ((slot / 4) * 8 + (slot % 2) == 0) {
            #pragma unroll
            for (int level = 0; level < 2; level++) {
              const f32 v = shuffle_down(rows6[((slot / 2) % 2) * 8], 1 << level);
              const f32 v1 = __fadd_rn(rows6[((slot / 2) % 2) * 8], v);
              rows6[((slot / 2) % 2) * 8] = v1;
            }
            rows6[((slot / 2) % 2) * 8] = shuffle_from(rows6[((slot / 2) % 2) * 8], (lane / 4) * 4);
          }
        }
        f32 rows7[64];
        #pragma unroll
        for (int slot = 0; slot < 32; slot++) {
          if ((slot / 4) * 8 + (slot % 2) == 0) {
            const f32 v = fmaf(rows1[((slot / 2) % 2) * 8], rows5[((slot / 2) % 2) * 8], rows6[((slot / 2) % 2) * 8]);
            rows7[((slot / 2) % 2) * 8] = v;
          }
        }
        #pragma unroll
        for (int run = 0; run < 32; run++) {
          #pragma unroll
          for (int e = 0; e < 2; e++) {
            const f32 v = __fmul_rn(acc[run * 2 + e], rows5[(run % 2) * 8]);
            acc[run * 2 + e] = v;
          }
        }
        #pragma unroll
        for (int slot = 0; slot < 64; slot++) {
          pin(acc[slot]);
        }
        f16 a_slots[32];
        u32 a_fragment[16];
        #pragma unroll
        for (int run = 0; run < 16; run++) {
          #pragma unroll
          for (int e = 0; e < 2; e++) {
            const f16 v = to_f16(values1[run * 2 + e]);
            a_slots[run * 2 + e] = v;
          }
        }
        #pragma unroll
        for (int word = 0; word < 16; word++) {
          a_fragment[word] = pack(a_slots[word * 2], a_slots[word * 2 + 1]);
        }
        #pragma unroll
        for (int slot = 0; slot < 16; slot++) {
          pin(a_fragment[slot]);
        }
        wgmma_fence();
        #pragma unroll
        for (int k_step = 0; k_step < 4; k_step++) {
          wgmma_f16_from_registers_n128_tb(&acc[0],
              &a_fragment[k_step * 4],
              matrix_descriptor(smem_address, 8192, 1024, stage * 1024 + k_step * 128 + 4096));
        }
        wgmma_commit();
        #pragma unroll
        for (int slot = 0; slot < 64; slot++) {
          if ((slot / 4) * 8 + (slot % 2) == 0) {
            const f32 v = rows3[((slot / 2) % 2) * 8];
            const f32 v1 = rows7[((slot / 2) % 2) * 8];
            rows[((slot / 2) % 2) * 8] = v;
            rows1[((slot / 2) % 2) * 8] = v1;
          }
        }
        wgmma_wait<0>();
        #pragma unroll
        for (int slot = 0; slot < 64; slot++) {
          pin(acc[slot]);
        }
        __syncwarp();
        if (lane < 1) barrier_arrive(barriers + 32 + 8 * stage);
        if (++stage == 4) stage = 0, phase ^= 1;
      }
      f16 results[64];
      #pragma unroll
      for (int run = 0; run < 32; run++) {
        #pragma unroll
        for (int e = 0; e < 2; e++) {
          const bool v = rows[(run % 2) * 8] == (-__builtin_huge_valf());
          const f32 v1 = v ? __builtin_nanf("") : acc[run * 2 + e];
          const f32 v2 = v ? __builtin_nanf("") : rows1[(run % 2) * 8];
          const f32 v3 = v1 / v2;
          const f16 v4 = to_f16(v3);
          results[run * 2 + e] = v4;
        }
      }
      #pragma unroll
      for (int panel = 0; panel < 2; panel++) {
        if (elect_one()) tma_store_wait_read<1>();
        __syncwarp();
        #pragma unroll
        for (int quad = 0; quad < 4; quad++) {
          const f16* r = &results[panel * 32 + quad * 8];
          stmatrix(smem_address + warp * 4096 + panel * 2048 + ((lane / 8) % 2) * 1024 + (lane % 8) * 128 + 180224 + ((quad * 2 + (lane / 16)) ^ (lane % 8)) * 16, pack(r[0], r[1]), pack(r[2], r[3]), pack(r[4], r[5]), pack(r[6], r[7]));
        }
        async_proxy_fence();
        __syncwarp();
        if (elect_one()) {
          tma_store(&out_map, smem_address + warp * 4096 + panel * 2048 + 180224, panel * 64, l_tile * 192 + warp * 16, j_tile, i_tile);
          tma_store_commit();
        }
      }
    }
    if (elect_one()) tma_store_wait_read<0>();
  }
}
