// Derivation for sm_90
// out: [8176][8176]f32 = stencil(i, j) of arrays
//   fuses 2 stages: 0.202 ms, against over 0.373 ms if cut
//    1. tile_stages       at root             -> map_blocks sizes=(128, 448), threads=128
//    2. tile_stages       at 0                -> map_at@warp sizes=(128, 112)
//    3. stream            at 0.0              -> stream run=4, ahead=4

extern "C" __global__ void __launch_bounds__(128) compute_out(
    const f32* __restrict__ arrays_,
    f32* __restrict__ out) {
  const int thread = threadIdx.x;
  out = aligned(out);
  const int tile = blockIdx.x;
  const int i_tile = tile / 19;
  const int j_tile = tile % 19;
  if (j_tile * 448 + (thread / 32) * 112 < 8176) {
    const int j_start = j_tile * 4 + (thread / 32);
    f32 rows[68] = {};
    f32 arrays_run[16];
    f32 rows1[20] = {};
    #pragma unroll
    for (int early = 0; early < 4; early++) {
      load_run<4>(&arrays_run[early * 4], &arrays_[i_tile * 1048576 + early * 8192 + j_start * 112 + (thread % 32) * 4]);
    }
    #pragma unroll 1
    for (int batch = 0; batch < ((min(-i_tile * 128 + 8176, 128) + 3) / 4) + 4; batch++) {
      #pragma unroll
      for (int turn = 0; turn < 4; turn++) {
        #pragma unroll
        for (int slot = 0; slot < 64; slot++) {
          rows[slot] = rows[slot + 4];
        }
        #pragma unroll
        for (int e = 0; e < 4; e++) {
          rows[e + 64] = arrays_run[turn * 4 + e];
        }
        load_run<4>(&arrays_run[turn * 4], &arrays_[min(i_tile * 128 + batch * 4 + turn + 4, 8191) * 8192 + j_start * 112 + (thread % 32) * 4]);
        #pragma unroll
        for (int e = 0; e < 4; e++) {
          const f32 v = rows[e];
          const f32 v1 = fmaf(1.5258789e-05f, v, 0.0f);
          const f32 v2 = rows[e + 4];
          const f32 v3 = fmaf(0.00024414062f, v2, v1);
          const f32 v4 = rows[e + 8];
          const f32 v5 = fmaf(0.0018310547f, v4, v3);
          const f32 v6 = rows[e + 12];
          const f32 v7 = fmaf(0.008544922f, v6, v5);
          const f32 v8 = rows[e + 16];
          const f32 v9 = fmaf(0.027770996f, v8, v7);
          const f32 v10 = rows[e + 20];
          const f32 v11 = fmaf(0.06665039f, v10, v9);
          const f32 v12 = rows[e + 24];
          const f32 v13 = fmaf(0.12219238f, v12, v11);
          const f32 v14 = rows[e + 28];
          const f32 v15 = fmaf(0.17456055f, v14, v13);
          const f32 v16 = rows[e + 32];
          const f32 v17 = fmaf(0.19638062f, v16, v15);
          const f32 v18 = rows[e + 36];
          const f32 v19 = fmaf(0.17456055f, v18, v17);
          const f32 v20 = rows[e + 40];
          const f32 v21 = fmaf(0.12219238f, v20, v19);
          const f32 v22 = rows[e + 44];
          const f32 v23 = fmaf(0.06665039f, v22, v21);
          const f32 v24 = rows[e + 48];
          const f32 v25 = fmaf(0.027770996f, v24, v23);
          const f32 v26 = rows[e + 52];
          const f32 v27 = fmaf(0.008544922f, v26, v25);
          const f32 v28 = rows[e + 56];
          const f32 v29 = fmaf(0.0018310547f, v28, v27);
          const f32 v30 = rows[e + 60];
          const f32 v31 = fmaf(0.00024414062f, v30, v29);
          const f32 v32 = rows[e + 64];
          const f32 v33 = fmaf(1.5258789e-05f, v32, v31);
          rows1[e + 8] = v33;
        }
        #pragma unroll
        for (int e = 0; e < 8; e++) {
          rows1[-e + 7] = shuffle_up(rows1[-(e % 4) + 11], (e / 4) + 1);
        }
        #pragma unroll
        for (int e = 0; e < 8; e++) {
          rows1[e + 12] = shuffle_down(rows1[(e % 4) + 8], (e / 4) + 1);
        }
        if (15 < batch * 4 + turn && batch * 4 + turn < min(-i_tile * 128 + 8176, 128) + 16) {
          f32 results[4];
          #pragma unroll
          for (int e = 0; e < 4; e++) {
            const f32 v = rows1[e];
            const f32 v1 = fmaf(1.5258789e-05f, v, 0.0f);
            const f32 v2 = rows1[e + 1];
            const f32 v3 = fmaf(0.00024414062f, v2, v1);
            const f32 v4 = rows1[e + 2];
            const f32 v5 = fmaf(0.0018310547f, v4, v3);
            const f32 v6 = rows1[e + 3];
            const f32 v7 = fmaf(0.008544922f, v6, v5);
            const f32 v8 = rows1[e + 4];
            const f32 v9 = fmaf(0.027770996f, v8, v7);
            const f32 v10 = rows1[e + 5];
            const f32 v11 = fmaf(0.06665039f, v10, v9);
            const f32 v12 = rows1[e + 6];
            const f32 v13 = fmaf(0.12219238f, v12, v11);
            const f32 v14 = rows1[e + 7];
            const f32 v15 = fmaf(0.17456055f, v14, v13);
            const f32 v16 = rows1[e + 8];
            const f32 v17 = fmaf(0.19638062f, v16, v15);
            const f32 v18 = rows1[e + 9];
            const f32 v19 = fmaf(0.17456055f, v18, v17);
            const f32 v20 = rows1[e + 10];
            const f32 v21 = fmaf(0.12219238f, v20, v19);
            const f32 v22 = rows1[e + 11];
            const f32 v23 = fmaf(0.06665039f, v22, v21);
            const f32 v24 = rows1[e + 12];
            const f32 v25 = fmaf(0.027770996f, v24, v23);
            const f32 v26 = rows1[e + 13];
            const f32 v27 = fmaf(0.008544922f, v26, v25);
            const f32 v28 = rows1[e + 14];
            const f32 v29 = fmaf(0.0018310547f, v28, v27);
            const f32 v30 = rows1[e + 15];
            const f32 v31 = fmaf(0.00024414062f, v30, v29);
            const f32 v32 = rows1[e + 16];
            const f32 v33 = fmaf(1.5258789e-05f, v32, v31);
            results[e] = v33;
          }
          if (1 < thread % 32 && thread % 32 < 30) {
            if (j_start * 112 + (thread % 32) * 4 - 5 < 8176) {
              store_run<4>(&out[i_tile * 1046528 + batch * 32704 + turn * 8176 + j_start * 112 + (thread % 32) * 4 - 130824], &results[0]);
            }
          }
        }
      }
    }
  }
}
