// The host's side. The driver is reached through the runtime, so nothing but the runtime has to be linked.
#include <cuda.h>
#include <cuda_runtime.h>
#include <stdio.h>

#include <initializer_list>

namespace RiseLauncher {
namespace {

typedef __int128 Wide;
typedef std::initializer_list<Wide> Sizes;

thread_local char message[512];

static_assert(alignof(CUtensorMap) >= 64, "the driver needs tensor maps aligned to 64 bytes");

// As Python's, except that a divisor of 0 gives 0.
[[maybe_unused]] Wide quotient(Wide a, Wide b) { return b ? a / b - (a % b && (a < 0) != (b < 0)) : 0; }
[[maybe_unused]] Wide rest(Wide a, Wide b) { return b ? a - quotient(a, b) * b : 0; }
[[maybe_unused]] Wide least(Wide a, Wide b) { return a < b ? a : b; }
[[maybe_unused]] Wide most(Wide a, Wide b) { return a > b ? a : b; }
[[maybe_unused]] void trade(void*& a, void*& b) { void* was = a; a = b; b = was; }

struct Array {
  const char* name;
  const void* address;
  int alignment;
  Wide elements, first_byte, end_byte;
  bool is_result;

  Wide at(Wide offset) const { return Wide(uintptr_t(address)) + offset; }
};

struct Grid {
  Wide blocks;
  int threads, shared_bytes;
  bool starts_early;
};

// One call. After its first failure every step does nothing, and `finish` reports that failure.
template <int SCRATCH> class Call {
 public:
  explicit Call(cudaStream_t stream) : stream(stream) { message[0] = 0; }

  bool is_sound() const { return status == RISE_OK; }

  void require(bool holds, int failure, const char* text, const char* joint = "", const char* more = "") {
    if (holds || !is_sound()) return;
    status = failure;
    snprintf(message, sizeof message, "%s%s%s", text, joint, more);
  }

  void check_arrays(std::initializer_list<Array> arrays) {
    for (const Array& a : arrays) {
      if (!a.elements) continue;
      require(a.address != nullptr, RISE_BAD_ARGUMENT, a.name, " is null");
      require(a.at(0) % a.alignment == 0, RISE_BAD_ARGUMENT, a.name, " is not aligned as its declaration says");
      for (const Array& b : arrays) {
        const bool apart = a.at(a.end_byte) <= b.at(b.first_byte) || b.at(b.end_byte) <= a.at(a.first_byte);
        require(apart || !b.elements || !a.is_result || &a == &b, RISE_BAD_ARGUMENT, a.name, " overlaps ", b.name);
      }
    }
  }

  template <class Table> const void* address_of(const Table& table, Wide offset) {
    void* address = nullptr;
    if (is_sound()) check(cudaGetSymbolAddress(&address, (const void*)&table), "finding a captured array");
    return moved(address, offset);
  }

  // Scratch memory belongs to this call, and is ordered on its stream.
  void* allocate(Wide bytes) {
    void* address = nullptr;
    const size_t size = least(most(bytes, 1), INT64_MAX);
    if (begin(size) && check(cudaMallocAsync(&address, size, stream), "allocating scratch memory"))
      scratch[allocated++] = address;
    return address;
  }

  void clear(void* address, Wide bytes) {
    if (begin(bytes)) check(cudaMemsetAsync(address, 0, bytes, stream), "clearing");
  }

  void copy(void* to, Wide offset, const void* from, Wide bytes) {
    if (begin(bytes))
      check(cudaMemcpyAsync(moved(to, offset), from, bytes, cudaMemcpyDeviceToDevice, stream), "copying");
  }

  // Byte by byte, since a copy from the host may wait, and a graph of it would read the host's memory much later.
  template <class T> void write(void* to, Wide offset, T value) {
    for (size_t at = 0; at < sizeof value && begin(1); at++)
      check(cudaMemsetAsync(moved(to, offset + at), ((unsigned char*)&value)[at], 1, stream), "writing a scalar");
  }

  template <class T> T read(const void* from) {
    T value = 0;
    if (begin(1) && check(cudaMemcpyAsync(&value, from, sizeof value, cudaMemcpyDeviceToHost, stream), "reading"))
      check(cudaStreamSynchronize(stream), "waiting for the stream");
    return value;
  }

  CUtensorMap tensor_map(const void* address, Wide offset, int width, Sizes shape, Sizes strides, Sizes box,
                         int swizzle) {
    CUtensorMap map = {};
    if (!address || !is_sound() || !find_encoder()) return map;  // nothing is copied through an empty array's map
    cuuint64_t extents[5] = {}, pitches[5] = {};
    cuuint32_t tile[5] = {};
    const cuuint32_t steps[5] = {1, 1, 1, 1, 1};
    for (size_t axis = 0; axis < shape.size(); axis++) {
      extents[axis] = most(shape.begin()[axis], 1);
      tile[axis] = box.begin()[axis];
      if (axis < strides.size()) pitches[axis] = strides.begin()[axis];
    }
    const auto type = width == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                      : width == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                      : width == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                   : CU_TENSOR_MAP_DATA_TYPE_UINT64;
    const auto mode = swizzle == 32    ? CU_TENSOR_MAP_SWIZZLE_32B
                      : swizzle == 64  ? CU_TENSOR_MAP_SWIZZLE_64B
                      : swizzle == 128 ? CU_TENSOR_MAP_SWIZZLE_128B
                                       : CU_TENSOR_MAP_SWIZZLE_NONE;
    const CUresult result = encode(&map, type, shape.size(), moved(address, offset), extents, pitches, tile, steps,
                                   CU_TENSOR_MAP_INTERLEAVE_NONE, mode, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                                   CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
    require(result == CUDA_SUCCESS, RISE_CUDA_ERROR, "the driver refused a tensor map");
    return map;
  }

  // A kernel's clusters are part of its definition.
  template <class... Parameters, class... Arguments>
  void launch(const char* name, void (*kernel)(Parameters...), Grid grid, const Arguments&... arguments) {
    static_assert(((sizeof(Parameters) == sizeof(Arguments)) && ...), "the plan and the kernel disagree");
    const auto limit = cudaFuncAttributeMaxDynamicSharedMemorySize;
    if (is_sound() && grid.shared_bytes > 48 * 1024)
      check(cudaFuncSetAttribute((const void*)kernel, limit, grid.shared_bytes), name);
    if (!is_sound()) return;
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t configuration = {dim3(unsigned(grid.blocks)), dim3(grid.threads),
                                              size_t(grid.shared_bytes), stream, &early,
                                              grid.starts_early && follows_kernel};
    void* pointers[] = {(void*)&arguments..., nullptr};
    check(cudaLaunchKernelExC(&configuration, (const void*)kernel, pointers), name);
    follows_kernel = true;
  }

  int finish() {
    while (allocated) check(cudaFreeAsync(scratch[--allocated], stream), "freeing scratch memory");
    return status;
  }

 private:
  static void* moved(const void* address, Wide offset) { return (void*)uintptr_t(uintptr_t(address) + offset); }

  // Whether to take a step that is no launch. A kernel that starts early would not wait for it.
  bool begin(Wide bytes) {
    if (bytes) follows_kernel = false;
    return bytes && is_sound();
  }

  bool check(cudaError_t error, const char* doing) {
    if (error == cudaSuccess) return true;
    cudaGetLastError();  // it is reported here, and must not surface in the caller's next check
    const int failure = error == cudaErrorMemoryAllocation ? RISE_NO_MEMORY : RISE_CUDA_ERROR;
    if (error == cudaErrorInsufficientDriver || error == cudaErrorCallRequiresNewerDriver) blame_driver(doing);
    require(false, failure, doing, ": ", cudaGetErrorString(error));
    return false;
  }

  void blame_driver(const char* doing) {
    int found = 0;
    char text[128];
    cudaDriverGetVersion(&found);
    snprintf(text, sizeof text, "the driver supports CUDA %d.%d, and this code needs %d.%d; update the driver",
             found / 1000, found % 1000 / 10, CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
    require(!found, RISE_CUDA_ERROR, doing, ": ", text);
  }

  // The driver needs a current context, which a thread has only once the runtime has given it one.
  bool find_encoder() {
    int device = 0;
    const char* name = "cuTensorMapEncodeTiled";
    if (!encode && check(cudaGetDevice(&device), name) && check(cudaSetDevice(device), name))
      check(cudaGetDriverEntryPointByVersion(name, (void**)&encode, 12000, cudaEnableDefault, nullptr), name);
    require(encode != nullptr, RISE_CUDA_ERROR, "the driver has no tensor maps");
    return is_sound();
  }

  const cudaStream_t stream;
  int status = RISE_OK, allocated = 0;
  bool follows_kernel = true;
  void* scratch[SCRATCH + 1] = {};
  decltype(&cuTensorMapEncodeTiled) encode = nullptr;
};

}  // namespace
}  // namespace RiseLauncher
