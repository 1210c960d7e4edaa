// Derivation for sm_90
// out: [8192][8192]f32 = stencil(i, j) of arrays
//    1. peel_border       at root             -> bordered
//    2. tile_stages       at 0                -> map_blocks sizes=(16, 16), threads=128
//    3. overlap           at 0.0              -> overlap
//    4. tile_stages       at 1                -> map_blocks sizes=(32, 64), threads=128
//    5. overlap           at 1.0              -> overlap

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
    for (int turn = 0; turn < 3; turn++) {
      if (turn * 128 + thread < 324) {
        const int i1 = max(min(i_tile * 16 + ((turn * 128 + thread) / 18) - 1, 8191), 0);
        const int j1 = max(min(j_tile * 16 + ((turn * 128 + thread) % 18) - 1, 8191), 0);
        const f32 v = arrays_[i1 * 8192 + j1];
        ((f32*)(smem + 0))[turn * 128 + thread] = v;
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 2; turn++) {
      const int i = i_tile * 16 + turn * 8 + (thread / 16);
      const int j = j_tile * 16 + (thread % 16);
      const f32 v = ((f32*)(smem + 0))[-i_tile * 288 + max(i - 1, 0) * 18 - j_tile * 16 + j + 19];
      const f32 v1 = fmaf(0.2f, v, 0.0f);
      const f32 v2 = ((f32*)(smem + 0))[-i_tile * 288 + i * 18 - j_tile * 16 + max(j - 1, 0) + 19];
      const f32 v3 = fmaf(0.2f, v2, v1);
      const f32 v4 = ((f32*)(smem + 0))[-i_tile * 288 + i * 18 - j_tile * 16 + j + 19];
      const f32 v5 = fmaf(0.2f, v4, v3);
      const f32 v6 = ((f32*)(smem + 0))[-i_tile * 288 + i * 18 - j_tile * 16 + min(j + 1, 8191) + 19];
      const f32 v7 = fmaf(0.2f, v6, v5);
      const f32 v8 = ((f32*)(smem + 0))[-i_tile * 288 + min(i + 1, 8191) * 18 - j_tile * 16 + j + 19];
      const f32 v9 = fmaf(0.2f, v8, v7);
      out[i * 8192 + j] = v9;
    }
  } else {
    const int tile = blockIdx.x - 2044;
    const int i_tile = tile / 128;
    const int j_tile = tile % 128;
    #pragma unroll 8
    for (int turn = 0; turn < 18; turn++) {
      if (turn * 128 + thread < 2244) {
        const int i1 = min(i_tile * 32 + ((turn * 128 + thread) / 66), 8161);
        const int j1 = min(j_tile * 64 + ((turn * 128 + thread) % 66), 8161);
        const f32 v = arrays_[i1 * 8192 + j1 + 122895];
        ((f32*)(smem + 0))[turn * 128 + thread] = v;
      }
    }
    __syncthreads();
    #pragma unroll 1
    for (int turn = 0; turn < 16; turn++) {
      const int i = i_tile * 32 + turn * 2 + (thread / 64);
      if (j_tile * 64 + (thread % 64) < 8160) {
        const int j = j_tile * 64 + (thread % 64);
        const f32 v = ((f32*)(smem + 0))[-i_tile * 2112 + i * 66 - j_tile * 64 + j + 1];
        const f32 v1 = fmaf(0.2f, v, 0.0f);
        const f32 v2 = ((f32*)(smem + 0))[-i_tile * 2112 + i * 66 - j_tile * 64 + j + 66];
        const f32 v3 = fmaf(0.2f, v2, v1);
        const f32 v4 = ((f32*)(smem + 0))[-i_tile * 2112 + i * 66 - j_tile * 64 + j + 67];
        const f32 v5 = fmaf(0.2f, v4, v3);
        const f32 v6 = ((f32*)(smem + 0))[-i_tile * 2112 + i * 66 - j_tile * 64 + j + 68];
        const f32 v7 = fmaf(0.2f, v6, v5);
        const f32 v8 = ((f32*)(smem + 0))[-i_tile * 2112 + i * 66 - j_tile * 64 + j + 133];
        const f32 v9 = fmaf(0.2f, v8, v7);
        out[i * 8192 + j + 131088] = v9;
      }
    }
  }
}
