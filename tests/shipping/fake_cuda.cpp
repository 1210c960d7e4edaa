// The part of the CUDA runtime that a launcher uses. Each call goes to fake_cuda.py, with its arguments as integers.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstdint>

extern "C" {
int (*handler)(const char* name, const int64_t* values, int count);
}

template <class... Values> static cudaError_t forward(const char* name, Values... values) {
  const int64_t list[] = {(int64_t)values...};
  return cudaError_t(handler(name, list, sizeof...(values)));
}

static CUresult encode(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                       const cuuint64_t* shape, const cuuint64_t* strides, const cuuint32_t* box, const cuuint32_t*,
                       CUtensorMapInterleave, CUtensorMapSwizzle swizzle, CUtensorMapL2promotion,
                       CUtensorMapFloatOOBfill) {
  const int width = type == CU_TENSOR_MAP_DATA_TYPE_UINT64 ? 8 : 1 << type;
  return CUresult(forward("encode", map, width, rank, address, shape, strides, box, swizzle ? 16 << swizzle : 0));
}

extern "C" {
// What nvcc's own code calls, as the library is loaded.
void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
void __cudaRegisterFunction(void**, const char* host, char*, const char* name) { forward("register", host, name); }
void __cudaRegisterVar(void**, char* host, char*, const char* name) { forward("register", host, name); }

const char* cudaGetErrorString(cudaError_t) { return "as the test asked"; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = 11080, cudaSuccess; }
cudaError_t cudaGetDevice(int*) { return cudaSuccess; }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaGetSymbolAddress(void** address, const void* symbol) { return forward("find", address, symbol); }
cudaError_t cudaMallocAsync(void** at, size_t size, cudaStream_t on) { return forward("allocate", at, size, on); }
cudaError_t cudaFreeAsync(void* address, cudaStream_t on) { return forward("free", address, on); }
cudaError_t cudaStreamSynchronize(cudaStream_t on) { return forward("wait", on); }

cudaError_t cudaMemsetAsync(void* to, int byte, size_t size, cudaStream_t on) {
  return forward("fill", to, byte, size, on);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind, cudaStream_t on) {
  return forward(kind == cudaMemcpyDeviceToHost ? "download" : "copy", to, from, size, on);
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaErrorInvalidValue;
  return forward("allow_shared", kernel, value);
}

cudaError_t cudaGetDriverEntryPointByVersion(const char*, void** function, unsigned, unsigned long long,
                                             cudaDriverEntryPointQueryResult*) {
  *function = (void*)static_cast<decltype(&cuTensorMapEncodeTiled)>(encode);
  return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* c, const void* kernel, void** arguments) {
  const bool early = c->numAttrs && c->attrs->id == cudaLaunchAttributeProgrammaticStreamSerialization &&
                     c->attrs->val.programmaticStreamSerializationAllowed;
  return forward("launch", kernel, c->gridDim.x, c->blockDim.x, c->dynamicSmemBytes, early, arguments, c->stream);
}
}
