// Derivation for sm_90
// out: [512][512][512]f32 = stencil(i, j, l) of arrays
//    1. peel_border       at root             -> bordered
//    2. tile_stages       at 0                -> map_blocks sizes=(4, 4, 16), threads=128
//    3. overlap           at 0.0              -> overlap
//    4. tile_stages       at 1                -> map_blocks sizes=(126, 16, 120), threads=128
//    5. tile_stages       at 1.0              -> map_at@warp sizes=(126, 4, 120)
//    6. stream            at 1.0.0            -> stream run=4, ahead=2

extern "C" __global__ void __launch_bounds__(128) compute_out(
    const f32* __restrict__ arrays_,
    f32* __restrict__ out) {
  u8* const smem = shared_memory();
  const u32 smem_address = shared_address(smem);
  const int thread = threadIdx.x;
  out = aligned(out);
  if (blockIdx.x < 48008) {
    const int tile = blockIdx.x;
    int i_tile = 0, j_tile = 0, l_tile = 0;
    if (tile < 8192) {
      i_tile = tile / 4096 + (tile / 4096 < 1 ? 0 : 126);
      j_tile = (tile / 32) % 128;
      l_tile = tile % 32;
    }
    if (8191 < tile && tile < 16256) {
      const int in_slab = tile - 8192;
      i_tile = (in_slab / 64) + 1;
      j_tile = (in_slab / 32) % 2 + ((in_slab / 32) % 2 < 1 ? 0 : 126);
      l_tile = in_slab % 32;
    }
    if (16255 < tile) {
      const int in_slab = tile - 16256;
      i_tile = (in_slab / 252) + 1;
      j_tile = ((in_slab / 2) % 126) + 1;
      l_tile = in_slab % 2 + (in_slab % 2 < 1 ? 0 : 30);
    }
    #pragma unroll 8
    for (int turn = 0; turn < 6; turn++) {
      if (turn * 128 + thread < 648) {
        const int i1 = max(min(i_tile * 4 + ((turn * 128 + thread) / 108) - 1, 511), 0);
        const int j1 = max(min(j_tile * 4 + (((turn * 128 + thread) / 18) % 6) - 1, 511), 0);
        const int l1 = max(min(l_tile * 16 + ((turn * 128 + thread) % 18) - 1, 511), 0);
        const f32 v = arrays_[i1 * 262144 + j1 * 512 + l1];
        ((f32*)(smem + 0))[turn * 128 + thread] = v;
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 2; turn++) {
      const int i = i_tile * 4 + turn * 2 + (thread / 64);
      const int j = j_tile * 4 + ((thread / 16) % 4);
      const int l = l_tile * 16 + (thread % 16);
      const f32 v = ((f32*)(smem + 0))[-i_tile * 432 + i * 108 - j_tile * 72 + j * 18 - l_tile * 16 + l + 127];
      const f32 v1 = __fmul_rn(0.4f, v);
      const f32 v2 = ((f32*)(smem + 0))[-i_tile * 432 + max(i - 1, 0) * 108 - j_tile * 72 + j * 18 - l_tile * 16 + l + 127];
      const f32 v3 = ((f32*)(smem + 0))[-i_tile * 432 + min(i + 1, 511) * 108 - j_tile * 72 + j * 18 - l_tile * 16 + l + 127];
      const f32 v4 = __fadd_rn(v2, v3);
      const f32 v5 = ((f32*)(smem + 0))[-i_tile * 432 + i * 108 - j_tile * 72 + max(j - 1, 0) * 18 - l_tile * 16 + l + 127];
      const f32 v6 = __fadd_rn(v4, v5);
      const f32 v7 = ((f32*)(smem + 0))[-i_tile * 432 + i * 108 - j_tile * 72 + min(j + 1, 511) * 18 - l_tile * 16 + l + 127];
      const f32 v8 = __fadd_rn(v6, v7);
      const f32 v9 = ((f32*)(smem + 0))[-i_tile * 432 + i * 108 - j_tile * 72 + j * 18 - l_tile * 16 + max(l - 1, 0) + 127];
      const f32 v10 = __fadd_rn(v8, v9);
      const f32 v11 = ((f32*)(smem + 0))[-i_tile * 432 + i * 108 - j_tile * 72 + j * 18 - l_tile * 16 + min(l + 1, 511) + 127];
      const f32 v12 = __fadd_rn(v10, v11);
      const f32 v13 = fmaf(0.1f, v12, v1);
      out[i * 262144 + j * 512 + l] = v13;
    }
  } else {
    const int tile = blockIdx.x - 48008;
    const int i_tile = tile / 128;
    const int j_tile = (tile / 4) % 32;
    const int l_tile = tile % 4;
    if (j_tile * 16 + (thread / 32) * 4 < 504) {
      const int j_start = j_tile * 4 + (thread / 32);
      f32 rows[108] = {};
      f32 arrays_run[48];
      #pragma unroll
      for (int early = 0; early < 2; early++) {
        #pragma unroll
        for (int piece = 0; piece < 6; piece++) {
          load_run<4>(&arrays_run[early * 24 + piece * 4], &arrays_[i_tile * 33030144 + early * 262144 + j_start * 2048 + piece * 512 + l_tile * 120 + (thread % 32) * 4 + 787980]);
        }
      }
      #pragma unroll 1
      for (int batch = 0; batch < 64; batch++) {
        #pragma unroll
        for (int turn = 0; turn < 2; turn++) {
          #pragma unroll
          for (int slot = 0; slot < 72; slot++) {
            rows[slot] = rows[slot + 36];
          }
          #pragma unroll
          for (int e = 0; e < 24; e++) {
            rows[(e / 4) * 6 + (e % 4) + 73] = arrays_run[turn * 24 + e];
          }
          #pragma unroll
          for (int e = 0; e < 6; e++) {
            rows[e * 6 + 72] = shuffle_up(rows[e * 6 + 76], 1);
          }
          #pragma unroll
          for (int e = 0; e < 6; e++) {
            rows[e * 6 + 77] = shuffle_down(rows[e * 6 + 73], 1);
          }
          #pragma unroll
          for (int piece = 0; piece < 6; piece++) {
            load_run<4>(&arrays_run[turn * 24 + piece * 4], &arrays_[i_tile * 33030144 + batch * 524288 + turn * 262144 + j_start * 2048 + piece * 512 + l_tile * 120 + (thread % 32) * 4 + 1312268]);
          }
          if (1 < batch * 2 + turn) {
            f32 results[16];
            #pragma unroll
            for (int e = 0; e < 16; e++) {
              const f32 v = rows[(e / 4) * 6 + (e % 4) + 43];
              const f32 v1 = __fmul_rn(0.4f, v);
              const f32 v2 = rows[(e / 4) * 6 + (e % 4) + 7];
              const f32 v3 = rows[(e / 4) * 6 + (e % 4) + 79];
              const f32 v4 = __fadd_rn(v2, v3);
              const f32 v5 = rows[(e / 4) * 6 + (e % 4) + 37];
              const f32 v6 = __fadd_rn(v4, v5);
              const f32 v7 = rows[(e / 4) * 6 + (e % 4) + 49];
              const f32 v8 = __fadd_rn(v6, v7);
              const f32 v9 = rows[(e / 4) * 6 + (e % 4) + 42];
              const f32 v10 = __fadd_rn(v8, v9);
              const f32 v11 = rows[(e / 4) * 6 + (e % 4) + 44];
              const f32 v12 = __fadd_rn(v10, v11);
              const f32 v13 = fmaf(0.1f, v12, v1);
              results[e] = v13;
            }
            #pragma unroll
            for (int piece = 0; piece < 4; piece++) {
              if (0 < thread % 32 && thread % 32 < 31) {
                if (l_tile * 120 + (thread % 32) * 4 - 1 < 480) {
                  store_run<4>(&out[i_tile * 33030144 + batch * 524288 + turn * 262144 + j_start * 2048 + piece * 512 + l_tile * 120 + (thread % 32) * 4 + 526348], &results[piece * 4]);
                }
              }
            }
          }
        }
      }
    }
  }
}
