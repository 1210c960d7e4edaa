// Derivation for sm_90
// tmp: [8192][8192]f32 = stencil(i, j) of arrays
//   fuses 8 stages: 0.206 ms, against over 0.374 ms if cut
//    1. peel_border       at root             -> bordered
//    2. tile_stages       at 0                -> map_blocks sizes=(16, 16), threads=128
//    3. overlap           at 0.0              -> overlap
//    4. tile_stages       at 1                -> map_blocks sizes=(128, 448), threads=128
//    5. tile_stages       at 1.0              -> map_at@warp sizes=(128, 112)
//    6. stream            at 1.0.0            -> stream run=4, ahead=4
// tmp1: [8192][8192]f32 = stencil(i, j) of tmp
//   fuses 8 stages: 0.206 ms, against over 0.374 ms if cut
//   is cut from the 8 stages before it: all 16 as one would take 0.472 ms, against 0.414 ms in 2 launches
//    1. peel_border       at root             -> bordered
//    2. tile_stages       at 0                -> map_blocks sizes=(16, 16), threads=128
//    3. overlap           at 0.0              -> overlap
//    4. tile_stages       at 1                -> map_blocks sizes=(128, 448), threads=128
//    5. tile_stages       at 1.0              -> map_at@warp sizes=(128, 112)
//    6. stream            at 1.0.0            -> stream run=4, ahead=4
// tmp2: [8192][8192]f32 = stencil(i, j) of tmp1
//   fuses 8 stages: 0.206 ms, against over 0.374 ms if cut
//   is cut from the 16 stages before it: all 32 as one would take 30.7 ms, against 0.83 ms in 4 launches
//    1. peel_border       at root             -> bordered
//    2. tile_stages       at 0                -> map_blocks sizes=(16, 16), threads=128
//    3. overlap           at 0.0              -> overlap
//    4. tile_stages       at 1                -> map_blocks sizes=(128, 448), threads=128
//    5. tile_stages       at 1.0              -> map_at@warp sizes=(128, 112)
//    6. stream            at 1.0.0            -> stream run=4, ahead=4
// out: [8192][8192]f32 = stencil(i, j) of tmp2
//   fuses 8 stages: 0.206 ms, against over 0.374 ms if cut
//   is cut from the 8 stages before it: all 16 as one would take 0.472 ms, against 0.414 ms in 2 launches
//    1. peel_border       at root             -> bordered
//    2. tile_stages       at 0                -> map_blocks sizes=(16, 16), threads=128
//    3. overlap           at 0.0              -> overlap
//    4. tile_stages       at 1                -> map_blocks sizes=(128, 448), threads=128
//    5. tile_stages       at 1.0              -> map_at@warp sizes=(128, 112)
//    6. stream            at 1.0.0            -> stream run=4, ahead=4

extern "C" __global__ void __launch_bounds__(128) compute_tmp(
    const f32* __restrict__ arrays_,
    f32* __restrict__ tmp) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int thread = threadIdx.x;
  tmp = aligned(tmp);
  if (blockIdx.x < 2044) {
    const int tile = blockIdx.x;
    int i_tile = 0, j_tile = 0;
    if (tile < 1024) {
      i_tile = tile / 512 + (tile / 512 < 1 ? 0 : 510);
      j_tile = tile % 512;
    }
    if (1023 < tile) {
      const int in_slab = tile - 1024;
      i_tile = (in_slab / 2) + 1;
      j_tile = in_slab % 2 + (in_slab % 2 < 1 ? 0 : 510);
    }
    #pragma unroll 8
    for (int turn = 0; turn < 8; turn++) {
      const int i8_1 = max(min(i_tile * 16 + turn * 4 + (thread / 32) - 8, 8191), 0);
      const int j8 = max(min(j_tile * 16 + (thread % 32) - 8, 8191), 0);
      const f32 v = arrays_[i8_1 * 8192 + j8];
      ((f32*)(smem + 0))[turn * 128 + thread] = v;
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 8; turn++) {
      if (turn * 128 + thread < 900) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 30) - 7 && i_tile * 16 + ((turn * 128 + thread) / 30) - 7 < 8192) {
          const int i7 = i_tile * 16 + ((turn * 128 + thread) / 30) - 7;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 30) - 7 && j_tile * 16 + ((turn * 128 + thread) % 30) - 7 < 8192) {
            const int j7 = j_tile * 16 + ((turn * 128 + thread) % 30) - 7;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 512 + max(i7 - 1, 0) * 32 - j_tile * 16 + j7 + 264];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 512 + i7 * 32 - j_tile * 16 + max(j7 - 1, 0) + 264];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 512 + i7 * 32 - j_tile * 16 + j7 + 264];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 512 + i7 * 32 - j_tile * 16 + min(j7 + 1, 8191) + 264];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 512 + min(i7 + 1, 8191) * 32 - j_tile * 16 + j7 + 264];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 4096))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 7; turn++) {
      if (turn * 128 + thread < 784) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 28) - 6 && i_tile * 16 + ((turn * 128 + thread) / 28) - 6 < 8192) {
          const int i6 = i_tile * 16 + ((turn * 128 + thread) / 28) - 6;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 28) - 6 && j_tile * 16 + ((turn * 128 + thread) % 28) - 6 < 8192) {
            const int j6 = j_tile * 16 + ((turn * 128 + thread) % 28) - 6;
            const f32 v = ((f32*)(smem + 4096))[-i_tile * 480 + max(i6 - 1, 0) * 30 - j_tile * 16 + j6 + 217];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 4096))[-i_tile * 480 + i6 * 30 - j_tile * 16 + max(j6 - 1, 0) + 217];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 4096))[-i_tile * 480 + i6 * 30 - j_tile * 16 + j6 + 217];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 4096))[-i_tile * 480 + i6 * 30 - j_tile * 16 + min(j6 + 1, 8191) + 217];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 4096))[-i_tile * 480 + min(i6 + 1, 8191) * 30 - j_tile * 16 + j6 + 217];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 0))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 6; turn++) {
      if (turn * 128 + thread < 676) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 26) - 5 && i_tile * 16 + ((turn * 128 + thread) / 26) - 5 < 8192) {
          const int i5 = i_tile * 16 + ((turn * 128 + thread) / 26) - 5;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 26) - 5 && j_tile * 16 + ((turn * 128 + thread) % 26) - 5 < 8192) {
            const int j5 = j_tile * 16 + ((turn * 128 + thread) % 26) - 5;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 448 + max(i5 - 1, 0) * 28 - j_tile * 16 + j5 + 174];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 448 + i5 * 28 - j_tile * 16 + max(j5 - 1, 0) + 174];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 448 + i5 * 28 - j_tile * 16 + j5 + 174];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 448 + i5 * 28 - j_tile * 16 + min(j5 + 1, 8191) + 174];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 448 + min(i5 + 1, 8191) * 28 - j_tile * 16 + j5 + 174];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 3136))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 5; turn++) {
      if (turn * 128 + thread < 576) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 24) - 4 && i_tile * 16 + ((turn * 128 + thread) / 24) - 4 < 8192) {
          const int i4 = i_tile * 16 + ((turn * 128 + thread) / 24) - 4;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 24) - 4 && j_tile * 16 + ((turn * 128 + thread) % 24) - 4 < 8192) {
            const int j4 = j_tile * 16 + ((turn * 128 + thread) % 24) - 4;
            const f32 v = ((f32*)(smem + 3136))[-i_tile * 416 + max(i4 - 1, 0) * 26 - j_tile * 16 + j4 + 135];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 3136))[-i_tile * 416 + i4 * 26 - j_tile * 16 + max(j4 - 1, 0) + 135];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 3136))[-i_tile * 416 + i4 * 26 - j_tile * 16 + j4 + 135];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 3136))[-i_tile * 416 + i4 * 26 - j_tile * 16 + min(j4 + 1, 8191) + 135];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 3136))[-i_tile * 416 + min(i4 + 1, 8191) * 26 - j_tile * 16 + j4 + 135];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 0))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 4; turn++) {
      if (turn * 128 + thread < 484) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 22) - 3 && i_tile * 16 + ((turn * 128 + thread) / 22) - 3 < 8192) {
          const int i3 = i_tile * 16 + ((turn * 128 + thread) / 22) - 3;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 22) - 3 && j_tile * 16 + ((turn * 128 + thread) % 22) - 3 < 8192) {
            const int j3 = j_tile * 16 + ((turn * 128 + thread) % 22) - 3;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 384 + max(i3 - 1, 0) * 24 - j_tile * 16 + j3 + 100];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 384 + i3 * 24 - j_tile * 16 + max(j3 - 1, 0) + 100];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 384 + i3 * 24 - j_tile * 16 + j3 + 100];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 384 + i3 * 24 - j_tile * 16 + min(j3 + 1, 8191) + 100];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 384 + min(i3 + 1, 8191) * 24 - j_tile * 16 + j3 + 100];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 2304))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 4; turn++) {
      if (turn * 128 + thread < 400) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 20) - 2 && i_tile * 16 + ((turn * 128 + thread) / 20) - 2 < 8192) {
          const int i2 = i_tile * 16 + ((turn * 128 + thread) / 20) - 2;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 20) - 2 && j_tile * 16 + ((turn * 128 + thread) % 20) - 2 < 8192) {
            const int j2 = j_tile * 16 + ((turn * 128 + thread) % 20) - 2;
            const f32 v = ((f32*)(smem + 2304))[-i_tile * 352 + max(i2 - 1, 0) * 22 - j_tile * 16 + j2 + 69];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 2304))[-i_tile * 352 + i2 * 22 - j_tile * 16 + max(j2 - 1, 0) + 69];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 2304))[-i_tile * 352 + i2 * 22 - j_tile * 16 + j2 + 69];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 2304))[-i_tile * 352 + i2 * 22 - j_tile * 16 + min(j2 + 1, 8191) + 69];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 2304))[-i_tile * 352 + min(i2 + 1, 8191) * 22 - j_tile * 16 + j2 + 69];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 0))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 3; turn++) {
      if (turn * 128 + thread < 324) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 18) - 1 && i_tile * 16 + ((turn * 128 + thread) / 18) - 1 < 8192) {
          const int i1 = i_tile * 16 + ((turn * 128 + thread) / 18) - 1;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 18) - 1 && j_tile * 16 + ((turn * 128 + thread) % 18) - 1 < 8192) {
            const int j1 = j_tile * 16 + ((turn * 128 + thread) % 18) - 1;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 320 + max(i1 - 1, 0) * 20 - j_tile * 16 + j1 + 42];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + max(j1 - 1, 0) + 42];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + j1 + 42];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + min(j1 + 1, 8191) + 42];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 320 + min(i1 + 1, 8191) * 20 - j_tile * 16 + j1 + 42];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 1600))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 2; turn++) {
      const int i = i_tile * 16 + turn * 8 + (thread / 16);
      const int j = j_tile * 16 + (thread % 16);
      const f32 v = ((f32*)(smem + 1600))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + j + 19];
      const f32 v1 = fmaf(0.2f, v, 0.0f);
      const f32 v2 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v3 = fmaf(0.2f, v2, v1);
      const f32 v4 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + j + 19];
      const f32 v5 = fmaf(0.2f, v4, v3);
      const f32 v6 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v7 = fmaf(0.2f, v6, v5);
      const f32 v8 = ((f32*)(smem + 1600))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + j + 19];
      const f32 v9 = fmaf(0.2f, v8, v7);
      tmp[i * 8192 + j] = v9;
    }
  } else {
    const int tile = blockIdx.x - 2044;
    const int i_tile = tile / 19;
    const int j_tile = tile % 19;
    if (j_tile * 448 + (thread / 32) * 112 < 8160) {
      const int j_start = j_tile * 4 + (thread / 32);
      f32 rows[18] = {};
      f32 arrays_run[16];
      f32 rows1[18] = {};
      f32 rows2[18] = {};
      f32 rows3[18] = {};
      f32 rows4[18] = {};
      f32 rows5[18] = {};
      f32 rows6[18] = {};
      f32 rows7[18] = {};
      #pragma unroll
      for (int early = 0; early < 4; early++) {
        load_run<4>(&arrays_run[early * 4], &arrays_[i_tile * 1048576 + early * 8192 + min(j_start * 28 + (thread % 32) + 2, 2047) * 4 + 65536]);
      }
      #pragma unroll 1
      for (int batch = 0; batch < ((min(-i_tile * 128 + 8160, 128) + 3) / 4) + 4; batch++) {
        #pragma unroll
        for (int turn = 0; turn < 4; turn++) {
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows[slot] = rows[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            rows[e + 13] = arrays_run[turn * 4 + e];
          }
          rows[12] = shuffle_up(rows[16], 1);
          rows[17] = shuffle_down(rows[13], 1);
          load_run<4>(&arrays_run[turn * 4], &arrays_[min(i_tile * 128 + batch * 4 + turn + 12, 8191) * 8192 + min(j_start * 28 + (thread % 32) + 2, 2047) * 4]);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows1[slot] = rows1[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows1[e + 13] = v9;
          }
          rows1[12] = shuffle_up(rows1[16], 1);
          rows1[17] = shuffle_down(rows1[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows2[slot] = rows2[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows1[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows1[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows1[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows1[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows1[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows2[e + 13] = v9;
          }
          rows2[12] = shuffle_up(rows2[16], 1);
          rows2[17] = shuffle_down(rows2[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows3[slot] = rows3[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows2[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows2[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows2[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows2[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows2[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows3[e + 13] = v9;
          }
          rows3[12] = shuffle_up(rows3[16], 1);
          rows3[17] = shuffle_down(rows3[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows4[slot] = rows4[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows3[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows3[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows3[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows3[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows3[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows4[e + 13] = v9;
          }
          rows4[12] = shuffle_up(rows4[16], 1);
          rows4[17] = shuffle_down(rows4[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows5[slot] = rows5[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows4[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows4[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows4[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows4[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows4[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows5[e + 13] = v9;
          }
          rows5[12] = shuffle_up(rows5[16], 1);
          rows5[17] = shuffle_down(rows5[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows6[slot] = rows6[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows5[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows5[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows5[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows5[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows5[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows6[e + 13] = v9;
          }
          rows6[12] = shuffle_up(rows6[16], 1);
          rows6[17] = shuffle_down(rows6[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows7[slot] = rows7[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows6[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows6[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows6[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows6[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows6[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows7[e + 13] = v9;
          }
          rows7[12] = shuffle_up(rows7[16], 1);
          rows7[17] = shuffle_down(rows7[13], 1);
          if (15 < batch * 4 + turn && batch * 4 + turn < min(-i_tile * 128 + 8160, 128) + 16) {
            f32 results[4];
            #pragma unroll
            for (int e = 0; e < 4; e++) {
              const f32 v = rows7[e + 1];
              const f32 v1 = fmaf(0.2f, v, 0.0f);
              const f32 v2 = rows7[e + 6];
              const f32 v3 = fmaf(0.2f, v2, v1);
              const f32 v4 = rows7[e + 7];
              const f32 v5 = fmaf(0.2f, v4, v3);
              const f32 v6 = rows7[e + 8];
              const f32 v7 = fmaf(0.2f, v6, v5);
              const f32 v8 = rows7[e + 13];
              const f32 v9 = fmaf(0.2f, v8, v7);
              results[e] = v9;
            }
            if (1 < thread % 32 && thread % 32 < 30) {
              if (j_start * 112 + (thread % 32) * 4 - 5 < 8160) {
                store_run<4>(&tmp[i_tile * 1048576 + batch * 32768 + turn * 8192 + j_start * 112 + (thread % 32) * 4 + 8], &results[0]);
              }
            }
          }
        }
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) compute_tmp1(
    const f32* __restrict__ tmp,
    f32* __restrict__ tmp1) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int thread = threadIdx.x;
  tmp1 = aligned(tmp1);
  if (blockIdx.x < 2044) {
    const int tile = blockIdx.x;
    int i_tile = 0, j_tile = 0;
    if (tile < 1024) {
      i_tile = tile / 512 + (tile / 512 < 1 ? 0 : 510);
      j_tile = tile % 512;
    }
    if (1023 < tile) {
      const int in_slab = tile - 1024;
      i_tile = (in_slab / 2) + 1;
      j_tile = in_slab % 2 + (in_slab % 2 < 1 ? 0 : 510);
    }
    #pragma unroll 8
    for (int turn = 0; turn < 8; turn++) {
      const int i8_1 = max(min(i_tile * 16 + turn * 4 + (thread / 32) - 8, 8191), 0);
      const int j8 = max(min(j_tile * 16 + (thread % 32) - 8, 8191), 0);
      const f32 v = tmp[i8_1 * 8192 + j8];
      ((f32*)(smem + 0))[turn * 128 + thread] = v;
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 8; turn++) {
      if (turn * 128 + thread < 900) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 30) - 7 && i_tile * 16 + ((turn * 128 + thread) / 30) - 7 < 8192) {
          const int i7 = i_tile * 16 + ((turn * 128 + thread) / 30) - 7;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 30) - 7 && j_tile * 16 + ((turn * 128 + thread) % 30) - 7 < 8192) {
            const int j7 = j_tile * 16 + ((turn * 128 + thread) % 30) - 7;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 512 + max(i7 - 1, 0) * 32 - j_tile * 16 + j7 + 264];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 512 + i7 * 32 - j_tile * 16 + max(j7 - 1, 0) + 264];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 512 + i7 * 32 - j_tile * 16 + j7 + 264];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 512 + i7 * 32 - j_tile * 16 + min(j7 + 1, 8191) + 264];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 512 + min(i7 + 1, 8191) * 32 - j_tile * 16 + j7 + 264];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 4096))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 7; turn++) {
      if (turn * 128 + thread < 784) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 28) - 6 && i_tile * 16 + ((turn * 128 + thread) / 28) - 6 < 8192) {
          const int i6 = i_tile * 16 + ((turn * 128 + thread) / 28) - 6;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 28) - 6 && j_tile * 16 + ((turn * 128 + thread) % 28) - 6 < 8192) {
            const int j6 = j_tile * 16 + ((turn * 128 + thread) % 28) - 6;
            const f32 v = ((f32*)(smem + 4096))[-i_tile * 480 + max(i6 - 1, 0) * 30 - j_tile * 16 + j6 + 217];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 4096))[-i_tile * 480 + i6 * 30 - j_tile * 16 + max(j6 - 1, 0) + 217];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 4096))[-i_tile * 480 + i6 * 30 - j_tile * 16 + j6 + 217];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 4096))[-i_tile * 480 + i6 * 30 - j_tile * 16 + min(j6 + 1, 8191) + 217];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 4096))[-i_tile * 480 + min(i6 + 1, 8191) * 30 - j_tile * 16 + j6 + 217];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 0))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 6; turn++) {
      if (turn * 128 + thread < 676) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 26) - 5 && i_tile * 16 + ((turn * 128 + thread) / 26) - 5 < 8192) {
          const int i5 = i_tile * 16 + ((turn * 128 + thread) / 26) - 5;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 26) - 5 && j_tile * 16 + ((turn * 128 + thread) % 26) - 5 < 8192) {
            const int j5 = j_tile * 16 + ((turn * 128 + thread) % 26) - 5;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 448 + max(i5 - 1, 0) * 28 - j_tile * 16 + j5 + 174];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 448 + i5 * 28 - j_tile * 16 + max(j5 - 1, 0) + 174];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 448 + i5 * 28 - j_tile * 16 + j5 + 174];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 448 + i5 * 28 - j_tile * 16 + min(j5 + 1, 8191) + 174];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 448 + min(i5 + 1, 8191) * 28 - j_tile * 16 + j5 + 174];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 3136))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 5; turn++) {
      if (turn * 128 + thread < 576) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 24) - 4 && i_tile * 16 + ((turn * 128 + thread) / 24) - 4 < 8192) {
          const int i4 = i_tile * 16 + ((turn * 128 + thread) / 24) - 4;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 24) - 4 && j_tile * 16 + ((turn * 128 + thread) % 24) - 4 < 8192) {
            const int j4 = j_tile * 16 + ((turn * 128 + thread) % 24) - 4;
            const f32 v = ((f32*)(smem + 3136))[-i_tile * 416 + max(i4 - 1, 0) * 26 - j_tile * 16 + j4 + 135];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 3136))[-i_tile * 416 + i4 * 26 - j_tile * 16 + max(j4 - 1, 0) + 135];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 3136))[-i_tile * 416 + i4 * 26 - j_tile * 16 + j4 + 135];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 3136))[-i_tile * 416 + i4 * 26 - j_tile * 16 + min(j4 + 1, 8191) + 135];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 3136))[-i_tile * 416 + min(i4 + 1, 8191) * 26 - j_tile * 16 + j4 + 135];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 0))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 4; turn++) {
      if (turn * 128 + thread < 484) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 22) - 3 && i_tile * 16 + ((turn * 128 + thread) / 22) - 3 < 8192) {
          const int i3 = i_tile * 16 + ((turn * 128 + thread) / 22) - 3;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 22) - 3 && j_tile * 16 + ((turn * 128 + thread) % 22) - 3 < 8192) {
            const int j3 = j_tile * 16 + ((turn * 128 + thread) % 22) - 3;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 384 + max(i3 - 1, 0) * 24 - j_tile * 16 + j3 + 100];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 384 + i3 * 24 - j_tile * 16 + max(j3 - 1, 0) + 100];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 384 + i3 * 24 - j_tile * 16 + j3 + 100];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 384 + i3 * 24 - j_tile * 16 + min(j3 + 1, 8191) + 100];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 384 + min(i3 + 1, 8191) * 24 - j_tile * 16 + j3 + 100];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 2304))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 4; turn++) {
      if (turn * 128 + thread < 400) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 20) - 2 && i_tile * 16 + ((turn * 128 + thread) / 20) - 2 < 8192) {
          const int i2 = i_tile * 16 + ((turn * 128 + thread) / 20) - 2;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 20) - 2 && j_tile * 16 + ((turn * 128 + thread) % 20) - 2 < 8192) {
            const int j2 = j_tile * 16 + ((turn * 128 + thread) % 20) - 2;
            const f32 v = ((f32*)(smem + 2304))[-i_tile * 352 + max(i2 - 1, 0) * 22 - j_tile * 16 + j2 + 69];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 2304))[-i_tile * 352 + i2 * 22 - j_tile * 16 + max(j2 - 1, 0) + 69];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 2304))[-i_tile * 352 + i2 * 22 - j_tile * 16 + j2 + 69];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 2304))[-i_tile * 352 + i2 * 22 - j_tile * 16 + min(j2 + 1, 8191) + 69];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 2304))[-i_tile * 352 + min(i2 + 1, 8191) * 22 - j_tile * 16 + j2 + 69];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 0))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 3; turn++) {
      if (turn * 128 + thread < 324) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 18) - 1 && i_tile * 16 + ((turn * 128 + thread) / 18) - 1 < 8192) {
          const int i1 = i_tile * 16 + ((turn * 128 + thread) / 18) - 1;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 18) - 1 && j_tile * 16 + ((turn * 128 + thread) % 18) - 1 < 8192) {
            const int j1 = j_tile * 16 + ((turn * 128 + thread) % 18) - 1;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 320 + max(i1 - 1, 0) * 20 - j_tile * 16 + j1 + 42];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + max(j1 - 1, 0) + 42];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + j1 + 42];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + min(j1 + 1, 8191) + 42];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 320 + min(i1 + 1, 8191) * 20 - j_tile * 16 + j1 + 42];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 1600))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 2; turn++) {
      const int i = i_tile * 16 + turn * 8 + (thread / 16);
      const int j = j_tile * 16 + (thread % 16);
      const f32 v = ((f32*)(smem + 1600))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + j + 19];
      const f32 v1 = fmaf(0.2f, v, 0.0f);
      const f32 v2 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v3 = fmaf(0.2f, v2, v1);
      const f32 v4 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + j + 19];
      const f32 v5 = fmaf(0.2f, v4, v3);
      const f32 v6 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v7 = fmaf(0.2f, v6, v5);
      const f32 v8 = ((f32*)(smem + 1600))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + j + 19];
      const f32 v9 = fmaf(0.2f, v8, v7);
      tmp1[i * 8192 + j] = v9;
    }
  } else {
    const int tile = blockIdx.x - 2044;
    const int i_tile = tile / 19;
    const int j_tile = tile % 19;
    if (j_tile * 448 + (thread / 32) * 112 < 8160) {
      const int j_start = j_tile * 4 + (thread / 32);
      f32 rows[18] = {};
      f32 tmp_run[16];
      f32 rows1[18] = {};
      f32 rows2[18] = {};
      f32 rows3[18] = {};
      f32 rows4[18] = {};
      f32 rows5[18] = {};
      f32 rows6[18] = {};
      f32 rows7[18] = {};
      #pragma unroll
      for (int early = 0; early < 4; early++) {
        load_run<4>(&tmp_run[early * 4], &tmp[i_tile * 1048576 + early * 8192 + min(j_start * 28 + (thread % 32) + 2, 2047) * 4 + 65536]);
      }
      #pragma unroll 1
      for (int batch = 0; batch < ((min(-i_tile * 128 + 8160, 128) + 3) / 4) + 4; batch++) {
        #pragma unroll
        for (int turn = 0; turn < 4; turn++) {
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows[slot] = rows[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            rows[e + 13] = tmp_run[turn * 4 + e];
          }
          rows[12] = shuffle_up(rows[16], 1);
          rows[17] = shuffle_down(rows[13], 1);
          load_run<4>(&tmp_run[turn * 4], &tmp[min(i_tile * 128 + batch * 4 + turn + 12, 8191) * 8192 + min(j_start * 28 + (thread % 32) + 2, 2047) * 4]);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows1[slot] = rows1[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows1[e + 13] = v9;
          }
          rows1[12] = shuffle_up(rows1[16], 1);
          rows1[17] = shuffle_down(rows1[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows2[slot] = rows2[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows1[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows1[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows1[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows1[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows1[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows2[e + 13] = v9;
          }
          rows2[12] = shuffle_up(rows2[16], 1);
          rows2[17] = shuffle_down(rows2[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows3[slot] = rows3[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows2[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows2[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows2[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows2[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows2[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows3[e + 13] = v9;
          }
          rows3[12] = shuffle_up(rows3[16], 1);
          rows3[17] = shuffle_down(rows3[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows4[slot] = rows4[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows3[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows3[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows3[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows3[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows3[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows4[e + 13] = v9;
          }
          rows4[12] = shuffle_up(rows4[16], 1);
          rows4[17] = shuffle_down(rows4[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows5[slot] = rows5[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows4[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows4[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows4[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows4[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows4[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows5[e + 13] = v9;
          }
          rows5[12] = shuffle_up(rows5[16], 1);
          rows5[17] = shuffle_down(rows5[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows6[slot] = rows6[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows5[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows5[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows5[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows5[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows5[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows6[e + 13] = v9;
          }
          rows6[12] = shuffle_up(rows6[16], 1);
          rows6[17] = shuffle_down(rows6[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows7[slot] = rows7[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows6[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows6[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows6[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows6[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows6[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows7[e + 13] = v9;
          }
          rows7[12] = shuffle_up(rows7[16], 1);
          rows7[17] = shuffle_down(rows7[13], 1);
          if (15 < batch * 4 + turn && batch * 4 + turn < min(-i_tile * 128 + 8160, 128) + 16) {
            f32 results[4];
            #pragma unroll
            for (int e = 0; e < 4; e++) {
              const f32 v = rows7[e + 1];
              const f32 v1 = fmaf(0.2f, v, 0.0f);
              const f32 v2 = rows7[e + 6];
              const f32 v3 = fmaf(0.2f, v2, v1);
              const f32 v4 = rows7[e + 7];
              const f32 v5 = fmaf(0.2f, v4, v3);
              const f32 v6 = rows7[e + 8];
              const f32 v7 = fmaf(0.2f, v6, v5);
              const f32 v8 = rows7[e + 13];
              const f32 v9 = fmaf(0.2f, v8, v7);
              results[e] = v9;
            }
            if (1 < thread % 32 && thread % 32 < 30) {
              if (j_start * 112 + (thread % 32) * 4 - 5 < 8160) {
                store_run<4>(&tmp1[i_tile * 1048576 + batch * 32768 + turn * 8192 + j_start * 112 + (thread % 32) * 4 + 8], &results[0]);
              }
            }
          }
        }
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) compute_tmp2(
    const f32* __restrict__ tmp1,
    f32* __restrict__ tmp) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int thread = threadIdx.x;
  tmp = aligned(tmp);
  if (blockIdx.x < 2044) {
    const int tile = blockIdx.x;
    int i_tile = 0, j_tile = 0;
    if (tile < 1024) {
      i_tile = tile / 512 + (tile / 512 < 1 ? 0 : 510);
      j_tile = tile % 512;
    }
    if (1023 < tile) {
      const int in_slab = tile - 1024;
      i_tile = (in_slab / 2) + 1;
      j_tile = in_slab % 2 + (in_slab % 2 < 1 ? 0 : 510);
    }
    #pragma unroll 8
    for (int turn = 0; turn < 8; turn++) {
      const int i8_1 = max(min(i_tile * 16 + turn * 4 + (thread / 32) - 8, 8191), 0);
      const int j8 = max(min(j_tile * 16 + (thread % 32) - 8, 8191), 0);
      const f32 v = tmp1[i8_1 * 8192 + j8];
      ((f32*)(smem + 0))[turn * 128 + thread] = v;
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 8; turn++) {
      if (turn * 128 + thread < 900) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 30) - 7 && i_tile * 16 + ((turn * 128 + thread) / 30) - 7 < 8192) {
          const int i7 = i_tile * 16 + ((turn * 128 + thread) / 30) - 7;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 30) - 7 && j_tile * 16 + ((turn * 128 + thread) % 30) - 7 < 8192) {
            const int j7 = j_tile * 16 + ((turn * 128 + thread) % 30) - 7;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 512 + max(i7 - 1, 0) * 32 - j_tile * 16 + j7 + 264];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 512 + i7 * 32 - j_tile * 16 + max(j7 - 1, 0) + 264];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 512 + i7 * 32 - j_tile * 16 + j7 + 264];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 512 + i7 * 32 - j_tile * 16 + min(j7 + 1, 8191) + 264];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 512 + min(i7 + 1, 8191) * 32 - j_tile * 16 + j7 + 264];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 4096))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 7; turn++) {
      if (turn * 128 + thread < 784) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 28) - 6 && i_tile * 16 + ((turn * 128 + thread) / 28) - 6 < 8192) {
          const int i6 = i_tile * 16 + ((turn * 128 + thread) / 28) - 6;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 28) - 6 && j_tile * 16 + ((turn * 128 + thread) % 28) - 6 < 8192) {
            const int j6 = j_tile * 16 + ((turn * 128 + thread) % 28) - 6;
            const f32 v = ((f32*)(smem + 4096))[-i_tile * 480 + max(i6 - 1, 0) * 30 - j_tile * 16 + j6 + 217];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 4096))[-i_tile * 480 + i6 * 30 - j_tile * 16 + max(j6 - 1, 0) + 217];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 4096))[-i_tile * 480 + i6 * 30 - j_tile * 16 + j6 + 217];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 4096))[-i_tile * 480 + i6 * 30 - j_tile * 16 + min(j6 + 1, 8191) + 217];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 4096))[-i_tile * 480 + min(i6 + 1, 8191) * 30 - j_tile * 16 + j6 + 217];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 0))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 6; turn++) {
      if (turn * 128 + thread < 676) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 26) - 5 && i_tile * 16 + ((turn * 128 + thread) / 26) - 5 < 8192) {
          const int i5 = i_tile * 16 + ((turn * 128 + thread) / 26) - 5;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 26) - 5 && j_tile * 16 + ((turn * 128 + thread) % 26) - 5 < 8192) {
            const int j5 = j_tile * 16 + ((turn * 128 + thread) % 26) - 5;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 448 + max(i5 - 1, 0) * 28 - j_tile * 16 + j5 + 174];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 448 + i5 * 28 - j_tile * 16 + max(j5 - 1, 0) + 174];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 448 + i5 * 28 - j_tile * 16 + j5 + 174];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 448 + i5 * 28 - j_tile * 16 + min(j5 + 1, 8191) + 174];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 448 + min(i5 + 1, 8191) * 28 - j_tile * 16 + j5 + 174];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 3136))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 5; turn++) {
      if (turn * 128 + thread < 576) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 24) - 4 && i_tile * 16 + ((turn * 128 + thread) / 24) - 4 < 8192) {
          const int i4 = i_tile * 16 + ((turn * 128 + thread) / 24) - 4;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 24) - 4 && j_tile * 16 + ((turn * 128 + thread) % 24) - 4 < 8192) {
            const int j4 = j_tile * 16 + ((turn * 128 + thread) % 24) - 4;
            const f32 v = ((f32*)(smem + 3136))[-i_tile * 416 + max(i4 - 1, 0) * 26 - j_tile * 16 + j4 + 135];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 3136))[-i_tile * 416 + i4 * 26 - j_tile * 16 + max(j4 - 1, 0) + 135];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 3136))[-i_tile * 416 + i4 * 26 - j_tile * 16 + j4 + 135];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 3136))[-i_tile * 416 + i4 * 26 - j_tile * 16 + min(j4 + 1, 8191) + 135];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 3136))[-i_tile * 416 + min(i4 + 1, 8191) * 26 - j_tile * 16 + j4 + 135];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 0))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 4; turn++) {
      if (turn * 128 + thread < 484) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 22) - 3 && i_tile * 16 + ((turn * 128 + thread) / 22) - 3 < 8192) {
          const int i3 = i_tile * 16 + ((turn * 128 + thread) / 22) - 3;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 22) - 3 && j_tile * 16 + ((turn * 128 + thread) % 22) - 3 < 8192) {
            const int j3 = j_tile * 16 + ((turn * 128 + thread) % 22) - 3;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 384 + max(i3 - 1, 0) * 24 - j_tile * 16 + j3 + 100];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 384 + i3 * 24 - j_tile * 16 + max(j3 - 1, 0) + 100];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 384 + i3 * 24 - j_tile * 16 + j3 + 100];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 384 + i3 * 24 - j_tile * 16 + min(j3 + 1, 8191) + 100];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 384 + min(i3 + 1, 8191) * 24 - j_tile * 16 + j3 + 100];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 2304))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 4; turn++) {
      if (turn * 128 + thread < 400) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 20) - 2 && i_tile * 16 + ((turn * 128 + thread) / 20) - 2 < 8192) {
          const int i2 = i_tile * 16 + ((turn * 128 + thread) / 20) - 2;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 20) - 2 && j_tile * 16 + ((turn * 128 + thread) % 20) - 2 < 8192) {
            const int j2 = j_tile * 16 + ((turn * 128 + thread) % 20) - 2;
            const f32 v = ((f32*)(smem + 2304))[-i_tile * 352 + max(i2 - 1, 0) * 22 - j_tile * 16 + j2 + 69];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 2304))[-i_tile * 352 + i2 * 22 - j_tile * 16 + max(j2 - 1, 0) + 69];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 2304))[-i_tile * 352 + i2 * 22 - j_tile * 16 + j2 + 69];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 2304))[-i_tile * 352 + i2 * 22 - j_tile * 16 + min(j2 + 1, 8191) + 69];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 2304))[-i_tile * 352 + min(i2 + 1, 8191) * 22 - j_tile * 16 + j2 + 69];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 0))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 3; turn++) {
      if (turn * 128 + thread < 324) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 18) - 1 && i_tile * 16 + ((turn * 128 + thread) / 18) - 1 < 8192) {
          const int i1 = i_tile * 16 + ((turn * 128 + thread) / 18) - 1;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 18) - 1 && j_tile * 16 + ((turn * 128 + thread) % 18) - 1 < 8192) {
            const int j1 = j_tile * 16 + ((turn * 128 + thread) % 18) - 1;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 320 + max(i1 - 1, 0) * 20 - j_tile * 16 + j1 + 42];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + max(j1 - 1, 0) + 42];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + j1 + 42];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + min(j1 + 1, 8191) + 42];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 320 + min(i1 + 1, 8191) * 20 - j_tile * 16 + j1 + 42];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 1600))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 2; turn++) {
      const int i = i_tile * 16 + turn * 8 + (thread / 16);
      const int j = j_tile * 16 + (thread % 16);
      const f32 v = ((f32*)(smem + 1600))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + j + 19];
      const f32 v1 = fmaf(0.2f, v, 0.0f);
      const f32 v2 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v3 = fmaf(0.2f, v2, v1);
      const f32 v4 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + j + 19];
      const f32 v5 = fmaf(0.2f, v4, v3);
      const f32 v6 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v7 = fmaf(0.2f, v6, v5);
      const f32 v8 = ((f32*)(smem + 1600))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + j + 19];
      const f32 v9 = fmaf(0.2f, v8, v7);
      tmp[i * 8192 + j] = v9;
    }
  } else {
    const int tile = blockIdx.x - 2044;
    const int i_tile = tile / 19;
    const int j_tile = tile % 19;
    if (j_tile * 448 + (thread / 32) * 112 < 8160) {
      const int j_start = j_tile * 4 + (thread / 32);
      f32 rows[18] = {};
      f32 tmp1_run[16];
      f32 rows1[18] = {};
      f32 rows2[18] = {};
      f32 rows3[18] = {};
      f32 rows4[18] = {};
      f32 rows5[18] = {};
      f32 rows6[18] = {};
      f32 rows7[18] = {};
      #pragma unroll
      for (int early = 0; early < 4; early++) {
        load_run<4>(&tmp1_run[early * 4], &tmp1[i_tile * 1048576 + early * 8192 + min(j_start * 28 + (thread % 32) + 2, 2047) * 4 + 65536]);
      }
      #pragma unroll 1
      for (int batch = 0; batch < ((min(-i_tile * 128 + 8160, 128) + 3) / 4) + 4; batch++) {
        #pragma unroll
        for (int turn = 0; turn < 4; turn++) {
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows[slot] = rows[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            rows[e + 13] = tmp1_run[turn * 4 + e];
          }
          rows[12] = shuffle_up(rows[16], 1);
          rows[17] = shuffle_down(rows[13], 1);
          load_run<4>(&tmp1_run[turn * 4], &tmp1[min(i_tile * 128 + batch * 4 + turn + 12, 8191) * 8192 + min(j_start * 28 + (thread % 32) + 2, 2047) * 4]);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows1[slot] = rows1[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows1[e + 13] = v9;
          }
          rows1[12] = shuffle_up(rows1[16], 1);
          rows1[17] = shuffle_down(rows1[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows2[slot] = rows2[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows1[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows1[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows1[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows1[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows1[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows2[e + 13] = v9;
          }
          rows2[12] = shuffle_up(rows2[16], 1);
          rows2[17] = shuffle_down(rows2[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows3[slot] = rows3[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows2[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows2[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows2[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows2[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows2[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows3[e + 13] = v9;
          }
          rows3[12] = shuffle_up(rows3[16], 1);
          rows3[17] = shuffle_down(rows3[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows4[slot] = rows4[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows3[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows3[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows3[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows3[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows3[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows4[e + 13] = v9;
          }
          rows4[12] = shuffle_up(rows4[16], 1);
          rows4[17] = shuffle_down(rows4[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows5[slot] = rows5[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows4[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows4[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows4[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows4[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows4[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows5[e + 13] = v9;
          }
          rows5[12] = shuffle_up(rows5[16], 1);
          rows5[17] = shuffle_down(rows5[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows6[slot] = rows6[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows5[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows5[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows5[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows5[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows5[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows6[e + 13] = v9;
          }
          rows6[12] = shuffle_up(rows6[16], 1);
          rows6[17] = shuffle_down(rows6[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows7[slot] = rows7[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows6[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows6[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows6[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows6[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows6[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows7[e + 13] = v9;
          }
          rows7[12] = shuffle_up(rows7[16], 1);
          rows7[17] = shuffle_down(rows7[13], 1);
          if (15 < batch * 4 + turn && batch * 4 + turn < min(-i_tile * 128 + 8160, 128) + 16) {
            f32 results[4];
            #pragma unroll
            for (int e = 0; e < 4; e++) {
              const f32 v = rows7[e + 1];
              const f32 v1 = fmaf(0.2f, v, 0.0f);
              const f32 v2 = rows7[e + 6];
              const f32 v3 = fmaf(0.2f, v2, v1);
              const f32 v4 = rows7[e + 7];
              const f32 v5 = fmaf(0.2f, v4, v3);
              const f32 v6 = rows7[e + 8];
              const f32 v7 = fmaf(0.2f, v6, v5);
              const f32 v8 = rows7[e + 13];
              const f32 v9 = fmaf(0.2f, v8, v7);
              results[e] = v9;
            }
            if (1 < thread % 32 && thread % 32 < 30) {
              if (j_start * 112 + (thread % 32) * 4 - 5 < 8160) {
                store_run<4>(&tmp[i_tile * 1048576 + batch * 32768 + turn * 8192 + j_start * 112 + (thread % 32) * 4 + 8], &results[0]);
              }
            }
          }
        }
      }
    }
  }
}

extern "C" __global__ void __launch_bounds__(128) compute_out(
    const f32* __restrict__ tmp,
    f32* __restrict__ out) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int thread = threadIdx.x;
  out = aligned(out);
  if (blockIdx.x < 2044) {
    const int tile = blockIdx.x;
    int i_tile = 0, j_tile = 0;
    if (tile < 1024) {
      i_tile = tile / 512 + (tile / 512 < 1 ? 0 : 510);
      j_tile = tile % 512;
    }
    if (1023 < tile) {
      const int in_slab = tile - 1024;
      i_tile = (in_slab / 2) + 1;
      j_tile = in_slab % 2 + (in_slab % 2 < 1 ? 0 : 510);
    }
    #pragma unroll 8
    for (int turn = 0; turn < 8; turn++) {
      const int i8_1 = max(min(i_tile * 16 + turn * 4 + (thread / 32) - 8, 8191), 0);
      const int j8 = max(min(j_tile * 16 + (thread % 32) - 8, 8191), 0);
      const f32 v = tmp[i8_1 * 8192 + j8];
      ((f32*)(smem + 0))[turn * 128 + thread] = v;
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 8; turn++) {
      if (turn * 128 + thread < 900) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 30) - 7 && i_tile * 16 + ((turn * 128 + thread) / 30) - 7 < 8192) {
          const int i7 = i_tile * 16 + ((turn * 128 + thread) / 30) - 7;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 30) - 7 && j_tile * 16 + ((turn * 128 + thread) % 30) - 7 < 8192) {
            const int j7 = j_tile * 16 + ((turn * 128 + thread) % 30) - 7;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 512 + max(i7 - 1, 0) * 32 - j_tile * 16 + j7 + 264];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 512 + i7 * 32 - j_tile * 16 + max(j7 - 1, 0) + 264];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 512 + i7 * 32 - j_tile * 16 + j7 + 264];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 512 + i7 * 32 - j_tile * 16 + min(j7 + 1, 8191) + 264];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 512 + min(i7 + 1, 8191) * 32 - j_tile * 16 + j7 + 264];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 4096))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 7; turn++) {
      if (turn * 128 + thread < 784) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 28) - 6 && i_tile * 16 + ((turn * 128 + thread) / 28) - 6 < 8192) {
          const int i6 = i_tile * 16 + ((turn * 128 + thread) / 28) - 6;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 28) - 6 && j_tile * 16 + ((turn * 128 + thread) % 28) - 6 < 8192) {
            const int j6 = j_tile * 16 + ((turn * 128 + thread) % 28) - 6;
            const f32 v = ((f32*)(smem + 4096))[-i_tile * 480 + max(i6 - 1, 0) * 30 - j_tile * 16 + j6 + 217];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 4096))[-i_tile * 480 + i6 * 30 - j_tile * 16 + max(j6 - 1, 0) + 217];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 4096))[-i_tile * 480 + i6 * 30 - j_tile * 16 + j6 + 217];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 4096))[-i_tile * 480 + i6 * 30 - j_tile * 16 + min(j6 + 1, 8191) + 217];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 4096))[-i_tile * 480 + min(i6 + 1, 8191) * 30 - j_tile * 16 + j6 + 217];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 0))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 6; turn++) {
      if (turn * 128 + thread < 676) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 26) - 5 && i_tile * 16 + ((turn * 128 + thread) / 26) - 5 < 8192) {
          const int i5 = i_tile * 16 + ((turn * 128 + thread) / 26) - 5;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 26) - 5 && j_tile * 16 + ((turn * 128 + thread) % 26) - 5 < 8192) {
            const int j5 = j_tile * 16 + ((turn * 128 + thread) % 26) - 5;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 448 + max(i5 - 1, 0) * 28 - j_tile * 16 + j5 + 174];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 448 + i5 * 28 - j_tile * 16 + max(j5 - 1, 0) + 174];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 448 + i5 * 28 - j_tile * 16 + j5 + 174];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 448 + i5 * 28 - j_tile * 16 + min(j5 + 1, 8191) + 174];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 448 + min(i5 + 1, 8191) * 28 - j_tile * 16 + j5 + 174];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 3136))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 5; turn++) {
      if (turn * 128 + thread < 576) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 24) - 4 && i_tile * 16 + ((turn * 128 + thread) / 24) - 4 < 8192) {
          const int i4 = i_tile * 16 + ((turn * 128 + thread) / 24) - 4;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 24) - 4 && j_tile * 16 + ((turn * 128 + thread) % 24) - 4 < 8192) {
            const int j4 = j_tile * 16 + ((turn * 128 + thread) % 24) - 4;
            const f32 v = ((f32*)(smem + 3136))[-i_tile * 416 + max(i4 - 1, 0) * 26 - j_tile * 16 + j4 + 135];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 3136))[-i_tile * 416 + i4 * 26 - j_tile * 16 + max(j4 - 1, 0) + 135];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 3136))[-i_tile * 416 + i4 * 26 - j_tile * 16 + j4 + 135];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 3136))[-i_tile * 416 + i4 * 26 - j_tile * 16 + min(j4 + 1, 8191) + 135];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 3136))[-i_tile * 416 + min(i4 + 1, 8191) * 26 - j_tile * 16 + j4 + 135];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 0))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 4; turn++) {
      if (turn * 128 + thread < 484) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 22) - 3 && i_tile * 16 + ((turn * 128 + thread) / 22) - 3 < 8192) {
          const int i3 = i_tile * 16 + ((turn * 128 + thread) / 22) - 3;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 22) - 3 && j_tile * 16 + ((turn * 128 + thread) % 22) - 3 < 8192) {
            const int j3 = j_tile * 16 + ((turn * 128 + thread) % 22) - 3;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 384 + max(i3 - 1, 0) * 24 - j_tile * 16 + j3 + 100];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 384 + i3 * 24 - j_tile * 16 + max(j3 - 1, 0) + 100];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 384 + i3 * 24 - j_tile * 16 + j3 + 100];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 384 + i3 * 24 - j_tile * 16 + min(j3 + 1, 8191) + 100];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 384 + min(i3 + 1, 8191) * 24 - j_tile * 16 + j3 + 100];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 2304))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 4; turn++) {
      if (turn * 128 + thread < 400) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 20) - 2 && i_tile * 16 + ((turn * 128 + thread) / 20) - 2 < 8192) {
          const int i2 = i_tile * 16 + ((turn * 128 + thread) / 20) - 2;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 20) - 2 && j_tile * 16 + ((turn * 128 + thread) % 20) - 2 < 8192) {
            const int j2 = j_tile * 16 + ((turn * 128 + thread) % 20) - 2;
            const f32 v = ((f32*)(smem + 2304))[-i_tile * 352 + max(i2 - 1, 0) * 22 - j_tile * 16 + j2 + 69];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 2304))[-i_tile * 352 + i2 * 22 - j_tile * 16 + max(j2 - 1, 0) + 69];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 2304))[-i_tile * 352 + i2 * 22 - j_tile * 16 + j2 + 69];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 2304))[-i_tile * 352 + i2 * 22 - j_tile * 16 + min(j2 + 1, 8191) + 69];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 2304))[-i_tile * 352 + min(i2 + 1, 8191) * 22 - j_tile * 16 + j2 + 69];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 0))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 3; turn++) {
      if (turn * 128 + thread < 324) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 18) - 1 && i_tile * 16 + ((turn * 128 + thread) / 18) - 1 < 8192) {
          const int i1 = i_tile * 16 + ((turn * 128 + thread) / 18) - 1;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 18) - 1 && j_tile * 16 + ((turn * 128 + thread) % 18) - 1 < 8192) {
            const int j1 = j_tile * 16 + ((turn * 128 + thread) % 18) - 1;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 320 + max(i1 - 1, 0) * 20 - j_tile * 16 + j1 + 42];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + max(j1 - 1, 0) + 42];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + j1 + 42];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + min(j1 + 1, 8191) + 42];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = ((f32*)(smem + 0))[-i_tile * 320 + min(i1 + 1, 8191) * 20 - j_tile * 16 + j1 + 42];
            const f32 v9 = fmaf(0.2f, v8, v7);
            ((f32*)(smem + 1600))[turn * 128 + thread] = v9;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 2; turn++) {
      const int i = i_tile * 16 + turn * 8 + (thread / 16);
      const int j = j_tile * 16 + (thread % 16);
      const f32 v = ((f32*)(smem + 1600))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + j + 19];
      const f32 v1 = fmaf(0.2f, v, 0.0f);
      const f32 v2 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v3 = fmaf(0.2f, v2, v1);
      const f32 v4 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + j + 19];
      const f32 v5 = fmaf(0.2f, v4, v3);
      const f32 v6 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v7 = fmaf(0.2f, v6, v5);
      const f32 v8 = ((f32*)(smem + 1600))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + j + 19];
      const f32 v9 = fmaf(0.2f, v8, v7);
      out[i * 8192 + j] = v9;
    }
  } else {
    const int tile = blockIdx.x - 2044;
    const int i_tile = tile / 19;
    const int j_tile = tile % 19;
    if (j_tile * 448 + (thread / 32) * 112 < 8160) {
      const int j_start = j_tile * 4 + (thread / 32);
      f32 rows[18] = {};
      f32 tmp_run[16];
      f32 rows1[18] = {};
      f32 rows2[18] = {};
      f32 rows3[18] = {};
      f32 rows4[18] = {};
      f32 rows5[18] = {};
      f32 rows6[18] = {};
      f32 rows7[18] = {};
      #pragma unroll
      for (int early = 0; early < 4; early++) {
        load_run<4>(&tmp_run[early * 4], &tmp[i_tile * 1048576 + early * 8192 + min(j_start * 28 + (thread % 32) + 2, 2047) * 4 + 65536]);
      }
      #pragma unroll 1
      for (int batch = 0; batch < ((min(-i_tile * 128 + 8160, 128) + 3) / 4) + 4; batch++) {
        #pragma unroll
        for (int turn = 0; turn < 4; turn++) {
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows[slot] = rows[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            rows[e + 13] = tmp_run[turn * 4 + e];
          }
          rows[12] = shuffle_up(rows[16], 1);
          rows[17] = shuffle_down(rows[13], 1);
          load_run<4>(&tmp_run[turn * 4], &tmp[min(i_tile * 128 + batch * 4 + turn + 12, 8191) * 8192 + min(j_start * 28 + (thread % 32) + 2, 2047) * 4]);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows1[slot] = rows1[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows1[e + 13] = v9;
          }
          rows1[12] = shuffle_up(rows1[16], 1);
          rows1[17] = shuffle_down(rows1[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows2[slot] = rows2[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows1[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows1[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows1[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows1[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows1[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows2[e + 13] = v9;
          }
          rows2[12] = shuffle_up(rows2[16], 1);
          rows2[17] = shuffle_down(rows2[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows3[slot] = rows3[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows2[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows2[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows2[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows2[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows2[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows3[e + 13] = v9;
          }
          rows3[12] = shuffle_up(rows3[16], 1);
          rows3[17] = shuffle_down(rows3[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows4[slot] = rows4[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows3[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows3[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows3[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows3[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows3[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows4[e + 13] = v9;
          }
          rows4[12] = shuffle_up(rows4[16], 1);
          rows4[17] = shuffle_down(rows4[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows5[slot] = rows5[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows4[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows4[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows4[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows4[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows4[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows5[e + 13] = v9;
          }
          rows5[12] = shuffle_up(rows5[16], 1);
          rows5[17] = shuffle_down(rows5[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows6[slot] = rows6[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows5[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows5[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows5[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows5[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows5[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows6[e + 13] = v9;
          }
          rows6[12] = shuffle_up(rows6[16], 1);
          rows6[17] = shuffle_down(rows6[13], 1);
          #pragma unroll
          for (int slot = 0; slot < 12; slot++) {
            rows7[slot] = rows7[slot + 6];
          }
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows6[e + 1];
            const f32 v1 = fmaf(0.2f, v, 0.0f);
            const f32 v2 = rows6[e + 6];
            const f32 v3 = fmaf(0.2f, v2, v1);
            const f32 v4 = rows6[e + 7];
            const f32 v5 = fmaf(0.2f, v4, v3);
            const f32 v6 = rows6[e + 8];
            const f32 v7 = fmaf(0.2f, v6, v5);
            const f32 v8 = rows6[e + 13];
            const f32 v9 = fmaf(0.2f, v8, v7);
            rows7[e + 13] = v9;
          }
          rows7[12] = shuffle_up(rows7[16], 1);
          rows7[17] = shuffle_down(rows7[13], 1);
          if (15 < batch * 4 + turn && batch * 4 + turn < min(-i_tile * 128 + 8160, 128) + 16) {
            f32 results[4];
            #pragma unroll
            for (int e = 0; e < 4; e++) {
              const f32 v = rows7[e + 1];
              const f32 v1 = fmaf(0.2f, v, 0.0f);
              const f32 v2 = rows7[e + 6];
              const f32 v3 = fmaf(0.2f, v2, v1);
              const f32 v4 = rows7[e + 7];
              const f32 v5 = fmaf(0.2f, v4, v3);
              const f32 v6 = rows7[e + 8];
              const f32 v7 = fmaf(0.2f, v6, v5);
              const f32 v8 = rows7[e + 13];
              const f32 v9 = fmaf(0.2f, v8, v7);
              results[e] = v9;
            }
            if (1 < thread % 32 && thread % 32 < 30) {
              if (j_start * 112 + (thread % 32) * 4 - 5 < 8160) {
                store_run<4>(&out[i_tile * 1048576 + batch * 32768 + turn * 8192 + j_start * 112 + (thread % 32) * 4 + 8], &results[0]);
              }
            }
          }
        }
      }
    }
  }
}
