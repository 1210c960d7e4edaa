// Calls two exported kernels from C, on the real CUDA runtime.
#include <cuda_runtime_api.h>
#include <stdio.h>

#include "halves.h"
#include "names.h"

int main(void) {
  float x[6] = {1, 2, 3, 4, 5, 6}, sums[3];
  void *input = (void*)0x1000, *output = (void*)0x2000;
  cudaStream_t stream = 0;
  const int has_gpu = !cudaMalloc(&input, sizeof x) && !cudaMalloc(&output, sizeof sums) && !cudaStreamCreate(&stream);
  if (rise_halves(5, input, output, stream) == RISE_BAD_SIZE) puts(rise_halves_error());
  if (*rise_names_error()) return 1;
  if (has_gpu) cudaMemcpy(input, x, sizeof x, cudaMemcpyHostToDevice);
  const int status = rise_halves(6, input, output, stream);
  if (status == RISE_CUDA_ERROR) puts(rise_halves_error());
  if (status == RISE_OK && !cudaMemcpy(sums, output, sizeof sums, cudaMemcpyDeviceToHost))
    printf("%g %g %g\n", sums[0], sums[1], sums[2]);
  return 0;
}
