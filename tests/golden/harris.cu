// Derivation for sm_90
// out: [8192][8192]f32 = stencil(i, j) of arrays
//   fuses 4 stages: 0.225 ms, against over 0.467 ms if cut
//    1. peel_border       at root             -> bordered
//    2. tile_stages       at 0                -> map_blocks sizes=(16, 16), threads=128
//    3. overlap           at 0.0              -> overlap
//    4. separate          at 1                -> fuse@grid
//    5. tile_stages       at 1                -> map_blocks sizes=(128, 480), threads=128
//    6. tile_stages       at 1.0              -> map_at@warp sizes=(128, 120)
//    7. stream            at 1.0.0            -> stream run=4, ahead=4

extern "C" __global__ void __launch_bounds__(128) compute_out(
    const f32* __restrict__ arrays_,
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
    for (int turn = 0; turn < 4; turn++) {
      if (turn * 128 + thread < 400) {
        const int i4 = max(min(i_tile * 16 + ((turn * 128 + thread) / 20) - 2, 8191), 0);
        const int j4 = max(min(j_tile * 16 + ((turn * 128 + thread) % 20) - 2, 8191), 0);
        const f32 v = arrays_[i4 * 8192 + j4];
        ((f32*)(smem + 0))[turn * 128 + thread] = v;
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 3; turn++) {
      if (turn * 128 + thread < 324) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 18) - 1 && i_tile * 16 + ((turn * 128 + thread) / 18) - 1 < 8192) {
          const int i3 = i_tile * 16 + ((turn * 128 + thread) / 18) - 1;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 18) - 1 && j_tile * 16 + ((turn * 128 + thread) % 18) - 1 < 8192) {
            const int j3 = j_tile * 16 + ((turn * 128 + thread) % 18) - 1;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 320 + max(i3 - 1, 0) * 20 - j_tile * 16 + max(j3 - 1, 0) + 42];
            const f32 v1 = fmaf((-1.0f), v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 320 + max(i3 - 1, 0) * 20 - j_tile * 16 + min(j3 + 1, 8191) + 42];
            const f32 v3 = __fmul_rn(1.0f, v2);
            const f32 v4 = __fadd_rn(v1, v3);
            const f32 v5 = ((f32*)(smem + 0))[-i_tile * 320 + i3 * 20 - j_tile * 16 + max(j3 - 1, 0) + 42];
            const f32 v6 = fmaf((-2.0f), v5, v4);
            const f32 v7 = ((f32*)(smem + 0))[-i_tile * 320 + i3 * 20 - j_tile * 16 + min(j3 + 1, 8191) + 42];
            const f32 v8 = fmaf(2.0f, v7, v6);
            const f32 v9 = ((f32*)(smem + 0))[-i_tile * 320 + min(i3 + 1, 8191) * 20 - j_tile * 16 + max(j3 - 1, 0) + 42];
            const f32 v10 = fmaf((-1.0f), v9, v8);
            const f32 v11 = ((f32*)(smem + 0))[-i_tile * 320 + min(i3 + 1, 8191) * 20 - j_tile * 16 + min(j3 + 1, 8191) + 42];
            const f32 v12 = __fmul_rn(1.0f, v11);
            const f32 v13 = __fadd_rn(v10, v12);
            const f32 v14 = __fmul_rn(v13, v13);
            ((f32*)(smem + 1600))[turn * 128 + thread] = v14;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 3; turn++) {
      if (turn * 128 + thread < 324) {
        if (-1 < i_tile * 16 + ((turn * 128 + thread) / 18) - 1 && i_tile * 16 + ((turn * 128 + thread) / 18) - 1 < 8192) {
          const int i2 = i_tile * 16 + ((turn * 128 + thread) / 18) - 1;
          if (-1 < j_tile * 16 + ((turn * 128 + thread) % 18) - 1 && j_tile * 16 + ((turn * 128 + thread) % 18) - 1 < 8192) {
            const int j2 = j_tile * 16 + ((turn * 128 + thread) % 18) - 1;
            const f32 v = ((f32*)(smem + 0))[-i_tile * 320 + max(i2 - 1, 0) * 20 - j_tile * 16 + max(j2 - 1, 0) + 42];
            const f32 v1 = fmaf((-1.0f), v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 320 + max(i2 - 1, 0) * 20 - j_tile * 16 + j2 + 42];
            const f32 v3 = fmaf((-2.0f), v2, v1);
            const f32 v4 = ((f32*)(smem + 0))[-i_tile * 320 + max(i2 - 1, 0) * 20 - j_tile * 16 + min(j2 + 1, 8191) + 42];
            const f32 v5 = fmaf((-1.0f), v4, v3);
            const f32 v6 = ((f32*)(smem + 0))[-i_tile * 320 + min(i2 + 1, 8191) * 20 - j_tile * 16 + max(j2 - 1, 0) + 42];
            const f32 v7 = __fmul_rn(1.0f, v6);
            const f32 v8 = __fadd_rn(v5, v7);
            const f32 v9 = ((f32*)(smem + 0))[-i_tile * 320 + min(i2 + 1, 8191) * 20 - j_tile * 16 + j2 + 42];
            const f32 v10 = fmaf(2.0f, v9, v8);
            const f32 v11 = ((f32*)(smem + 0))[-i_tile * 320 + min(i2 + 1, 8191) * 20 - j_tile * 16 + min(j2 + 1, 8191) + 42];
            const f32 v12 = __fmul_rn(1.0f, v11);
            const f32 v13 = __fadd_rn(v10, v12);
            const f32 v14 = __fmul_rn(v13, v13);
            ((f32*)(smem + 2896))[turn * 128 + thread] = v14;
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
            const f32 v = ((f32*)(smem + 0))[-i_tile * 320 + max(i1 - 1, 0) * 20 - j_tile * 16 + max(j1 - 1, 0) + 42];
            const f32 v1 = fmaf((-1.0f), v, 0.0f);
            const f32 v2 = ((f32*)(smem + 0))[-i_tile * 320 + max(i1 - 1, 0) * 20 - j_tile * 16 + min(j1 + 1, 8191) + 42];
            const f32 v3 = __fmul_rn(1.0f, v2);
            const f32 v4 = __fadd_rn(v1, v3);
            const f32 v5 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + max(j1 - 1, 0) + 42];
            const f32 v6 = fmaf((-2.0f), v5, v4);
            const f32 v7 = ((f32*)(smem + 0))[-i_tile * 320 + i1 * 20 - j_tile * 16 + min(j1 + 1, 8191) + 42];
            const f32 v8 = fmaf(2.0f, v7, v6);
            const f32 v9 = ((f32*)(smem + 0))[-i_tile * 320 + min(i1 + 1, 8191) * 20 - j_tile * 16 + max(j1 - 1, 0) + 42];
            const f32 v10 = fmaf((-1.0f), v9, v8);
            const f32 v11 = ((f32*)(smem + 0))[-i_tile * 320 + min(i1 + 1, 8191) * 20 - j_tile * 16 + min(j1 + 1, 8191) + 42];
            const f32 v12 = __fmul_rn(1.0f, v11);
            const f32 v13 = __fadd_rn(v10, v12);
            const f32 v14 = ((f32*)(smem + 0))[-i_tile * 320 + max(i1 - 1, 0) * 20 - j_tile * 16 + j1 + 42];
            const f32 v15 = fmaf((-2.0f), v14, v1);
            const f32 v16 = fmaf((-1.0f), v2, v15);
            const f32 v17 = __fmul_rn(1.0f, v9);
            const f32 v18 = __fadd_rn(v16, v17);
            const f32 v19 = ((f32*)(smem + 0))[-i_tile * 320 + min(i1 + 1, 8191) * 20 - j_tile * 16 + j1 + 42];
            const f32 v20 = fmaf(2.0f, v19, v18);
            const f32 v21 = __fadd_rn(v20, v12);
            const f32 v22 = __fmul_rn(v13, v21);
            ((f32*)(smem + 4192))[turn * 128 + thread] = v22;
          }
        }
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 2; turn++) {
      const int i = i_tile * 16 + turn * 8 + (thread / 16);
      const int j = j_tile * 16 + (thread % 16);
      const f32 v = ((f32*)(smem + 1600))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v1 = fmaf(0.0625f, v, 0.0f);
      const f32 v2 = ((f32*)(smem + 1600))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + j + 19];
      const f32 v3 = fmaf(0.125f, v2, v1);
      const f32 v4 = ((f32*)(smem + 1600))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v5 = fmaf(0.0625f, v4, v3);
      const f32 v6 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v7 = fmaf(0.125f, v6, v5);
      const f32 v8 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + j + 19];
      const f32 v9 = fmaf(0.25f, v8, v7);
      const f32 v10 = ((f32*)(smem + 1600))[-i_tile * 288 + i * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v11 = fmaf(0.125f, v10, v9);
      const f32 v12 = ((f32*)(smem + 1600))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v13 = fmaf(0.0625f, v12, v11);
      const f32 v14 = ((f32*)(smem + 1600))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + j + 19];
      const f32 v15 = fmaf(0.125f, v14, v13);
      const f32 v16 = ((f32*)(smem + 1600))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v17 = fmaf(0.0625f, v16, v15);
      const f32 v18 = ((f32*)(smem + 2896))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v19 = fmaf(0.0625f, v18, 0.0f);
      const f32 v20 = ((f32*)(smem + 2896))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + j + 19];
      const f32 v21 = fmaf(0.125f, v20, v19);
      const f32 v22 = ((f32*)(smem + 2896))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v23 = fmaf(0.0625f, v22, v21);
      const f32 v24 = ((f32*)(smem + 2896))[-i_tile * 288 + i * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v25 = fmaf(0.125f, v24, v23);
      const f32 v26 = ((f32*)(smem + 2896))[-i_tile * 288 + i * 18 - j_tile * 16 + j + 19];
      const f32 v27 = fmaf(0.25f, v26, v25);
      const f32 v28 = ((f32*)(smem + 2896))[-i_tile * 288 + i * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v29 = fmaf(0.125f, v28, v27);
      const f32 v30 = ((f32*)(smem + 2896))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v31 = fmaf(0.0625f, v30, v29);
      const f32 v32 = ((f32*)(smem + 2896))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + j + 19];
      const f32 v33 = fmaf(0.125f, v32, v31);
      const f32 v34 = ((f32*)(smem + 2896))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v35 = fmaf(0.0625f, v34, v33);
      const f32 v36 = __fmul_rn(v17, v35);
      const f32 v37 = ((f32*)(smem + 4192))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v38 = fmaf(0.0625f, v37, 0.0f);
      const f32 v39 = ((f32*)(smem + 4192))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + j + 19];
      const f32 v40 = fmaf(0.125f, v39, v38);
      const f32 v41 = ((f32*)(smem + 4192))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v42 = fmaf(0.0625f, v41, v40);
      const f32 v43 = ((f32*)(smem + 4192))[-i_tile * 288 + i * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v44 = fmaf(0.125f, v43, v42);
      const f32 v45 = ((f32*)(smem + 4192))[-i_tile * 288 + i * 18 - j_tile * 16 + j + 19];
      const f32 v46 = fmaf(0.25f, v45, v44);
      const f32 v47 = ((f32*)(smem + 4192))[-i_tile * 288 + i * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v48 = fmaf(0.125f, v47, v46);
      const f32 v49 = ((f32*)(smem + 4192))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v50 = fmaf(0.0625f, v49, v48);
      const f32 v51 = ((f32*)(smem + 4192))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + j + 19];
      const f32 v52 = fmaf(0.125f, v51, v50);
      const f32 v53 = ((f32*)(smem + 4192))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v54 = fmaf(0.0625f, v53, v52);
      const f32 v55 = __fmul_rn(v54, v54);
      const f32 v56 = __fsub_rn(v36, v55);
      const f32 v57 = __fadd_rn(v17, v35);
      const f32 v58 = __fmul_rn(0.04f, v57);
      const f32 v59 = fmaf(-v58, v57, v56);
      out[i * 8192 + j] = v59;
    }
  } else {
    const int tile = blockIdx.x - 2044;
    const int i_tile = tile / 17;
    const int j_tile = tile % 17;
    const int j_start = j_tile * 4 + (thread / 32);
    f32 rows[12] = {};
    f32 arrays_run[16];
    f32 rows1[6] = {};
    f32 rows2[12] = {};
    f32 rows3[6] = {};
    f32 rows4[12] = {};
    f32 rows5[12] = {};
    f32 rows6[6] = {};
    f32 rows7[6] = {};
    f32 rows8[6] = {};
    #pragma unroll
    for (int early = 0; early < 4; early++) {
      load_run<4>(&arrays_run[early * 4], &arrays_[i_tile * 1048576 + early * 8192 + j_start * 120 + (thread % 32) * 4 + 114700]);
    }
    #pragma unroll 1
    for (int batch = 0; batch < ((min(-i_tile * 128 + 8160, 128) + 3) / 4) + 1; batch++) {
      #pragma unroll
      for (int turn = 0; turn < 4; turn++) {
        #pragma unroll
        for (int slot = 0; slot < 8; slot++) {
          rows[slot] = rows[slot + 4];
        }
        #pragma unroll
        for (int e = 0; e < 4; e++) {
          rows[e + 8] = arrays_run[turn * 4 + e];
        }
        load_run<4>(&arrays_run[turn * 4], &arrays_[min(i_tile * 128 + batch * 4 + turn + 18, 8191) * 8192 + j_start * 120 + (thread % 32) * 4 + 12]);
        #pragma unroll
        for (int e = 0; e < 4; e++) {
          const f32 v = rows[e];
          const f32 v1 = __fmul_rn((-1.0f), v);
          const f32 v2 = rows[e + 4];
          const f32 v3 = fmaf((-2.0f), v2, v1);
          const f32 v4 = rows[e + 8];
          const f32 v5 = fmaf((-1.0f), v4, v3);
          rows1[e + 1] = v5;
        }
        rows1[0] = shuffle_up(rows1[4], 1);
        rows1[5] = shuffle_down(rows1[1], 1);
        #pragma unroll
        for (int slot = 0; slot < 8; slot++) {
          rows2[slot] = rows2[slot + 4];
        }
        #pragma unroll
        for (int e = 0; e < 4; e++) {
          const f32 v = rows1[e];
          const f32 v1 = rows1[e + 2];
          const f32 v2 = fmaf((-1.0f), v1, v);
          const f32 v3 = __fmul_rn(v2, v2);
          rows2[e + 8] = v3;
        }
        #pragma unroll
        for (int e = 0; e < 4; e++) {
          const f32 v = rows[e];
          const f32 v1 = rows[e + 8];
          const f32 v2 = fmaf((-1.0f), v, v1);
          rows3[e + 1] = v2;
        }
        rows3[0] = shuffle_up(rows3[4], 1);
        rows3[5] = shuffle_down(rows3[1], 1);
        #pragma unroll
        for (int slot = 0; slot < 8; slot++) {
          rows4[slot] = rows4[slot + 4];
        }
        #pragma unroll
        for (int e = 0; e < 4; e++) {
          const f32 v = rows3[e];
          const f32 v1 = rows3[e + 1];
          const f32 v2 = fmaf(2.0f, v1, v);
          const f32 v3 = rows3[e + 2];
          const f32 v4 = __fadd_rn(v2, v3);
          const f32 v5 = __fmul_rn(v4, v4);
          rows4[e + 8] = v5;
        }
        #pragma unroll
        for (int slot = 0; slot < 8; slot++) {
          rows5[slot] = rows5[slot + 4];
        }
        #pragma unroll
        for (int e = 0; e < 4; e++) {
          const f32 v = rows1[e];
          const f32 v1 = rows1[e + 2];
          const f32 v2 = fmaf((-1.0f), v1, v);
          const f32 v3 = rows3[e];
          const f32 v4 = rows3[e + 1];
          const f32 v5 = fmaf(2.0f, v4, v3);
          const f32 v6 = rows3[e + 2];
          const f32 v7 = __fadd_rn(v5, v6);
          const f32 v8 = __fmul_rn(v2, v7);
          rows5[e + 8] = v8;
        }
        #pragma unroll
        for (int e = 0; e < 4; e++) {
          const f32 v = rows2[e];
          const f32 v1 = __fmul_rn(0.0625f, v);
          const f32 v2 = rows2[e + 4];
          const f32 v3 = fmaf(0.125f, v2, v1);
          const f32 v4 = rows2[e + 8];
          const f32 v5 = fmaf(0.0625f, v4, v3);
          rows6[e + 1] = v5;
        }
        rows6[0] = shuffle_up(rows6[4], 1);
        rows6[5] = shuffle_down(rows6[1], 1);
        #pragma unroll
        for (int e = 0; e < 4; e++) {
          const f32 v = rows4[e];
          const f32 v1 = __fmul_rn(0.0625f, v);
          const f32 v2 = rows4[e + 4];
          const f32 v3 = fmaf(0.125f, v2, v1);
          const f32 v4 = rows4[e + 8];
          const f32 v5 = fmaf(0.0625f, v4, v3);
          rows7[e + 1] = v5;
        }
        rows7[0] = shuffle_up(rows7[4], 1);
        rows7[5] = shuffle_down(rows7[1], 1);
        #pragma unroll
        for (int e = 0; e < 4; e++) {
          const f32 v = rows5[e];
          const f32 v1 = __fmul_rn(0.0625f, v);
          const f32 v2 = rows5[e + 4];
          const f32 v3 = fmaf(0.125f, v2, v1);
          const f32 v4 = rows5[e + 8];
          const f32 v5 = fmaf(0.0625f, v4, v3);
          rows8[e + 1] = v5;
        }
        rows8[0] = shuffle_up(rows8[4], 1);
        rows8[5] = shuffle_down(rows8[1], 1);
        if (3 < batch * 4 + turn && batch * 4 + turn < min(-i_tile * 128 + 8160, 128) + 4) {
          f32 results[4];
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows6[e];
            const f32 v1 = rows6[e + 1];
            const f32 v2 = fmaf(2.0f, v1, v);
            const f32 v3 = rows6[e + 2];
            const f32 v4 = __fadd_rn(v2, v3);
            const f32 v5 = rows7[e];
            const f32 v6 = rows7[e + 1];
            const f32 v7 = fmaf(2.0f, v6, v5);
            const f32 v8 = rows7[e + 2];
            const f32 v9 = __fadd_rn(v7, v8);
            const f32 v10 = __fmul_rn(v4, v9);
            const f32 v11 = rows8[e];
            const f32 v12 = rows8[e + 1];
            const f32 v13 = fmaf(2.0f, v12, v11);
            const f32 v14 = rows8[e + 2];
            const f32 v15 = __fadd_rn(v13, v14);
            const f32 v16 = __fmul_rn(v15, v15);
            const f32 v17 = __fsub_rn(v10, v16);
            const f32 v18 = __fadd_rn(v4, v9);
            const f32 v19 = __fmul_rn(0.04f, v18);
            const f32 v20 = fmaf(-v19, v18, v17);
            results[e] = v20;
          }
          if (0 < thread % 32 && thread % 32 < 31) {
            if (j_start * 120 + (thread % 32) * 4 - 1 < 8160) {
              store_run<4>(&out[i_tile * 1048576 + batch * 32768 + turn * 8192 + j_start * 120 + (thread % 32) * 4 + 98316], &results[0]);
            }
          }
        }
      }
    }
  }
}
