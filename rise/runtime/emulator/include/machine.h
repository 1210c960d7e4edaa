// What kernels call in the emulated machine, which is compiled once from ../machine.
#pragma once

#define __device__
#define __forceinline__ inline __attribute__((always_inline))
struct alignas(16) uint4 { unsigned x, y, z, w; };
#include "types.cuh"

#pragma GCC visibility push(default)
namespace emu {

// These do not change while a thread runs, so the compiler may call them once.
__attribute__((const)) u32 thread_index();
__attribute__((const)) u32 block_index();
__attribute__((const)) u32 thread_count();
__attribute__((const)) u32 block_count();
__attribute__((const)) u8* shared_memory();

__attribute__((const)) u16 f16_bits(f32 x);
__attribute__((const)) u16 bf16_bits(f32 x);

u32 shared_address(const void* pointer);
[[noreturn]] void misaligned(const void* pointer, int bytes);
bool check_atomic(const void* pointer, int bytes, const void* site);  // whether it is in global memory
void async_proxy_fence();

void sync_warp();
void sync_block();
void sync_cluster();
void sync_named(int id, int threads);
u64 shuffle(u32 mask, u64 word, int source_lane);
u32 ballot(u32 mask, bool vote);

void barrier_init(u32 barrier, u32 count);
void barrier_arrive(u32 barrier, u32 block_rank, u32 expected_bytes);
void barrier_wait(u32 barrier, u32 parity);
u32 block_rank();

void cp_async(u32 destination, const void* source, int valid_bytes);
void cp_async_commit();
void cp_async_wait(int pending);

void tma_load(u32 destination, const TensorMap* map, u32 barrier, u32 block_mask, int rank, const int* corner);
void tma_store(const TensorMap* map, u32 source, int rank, const int* corner);
void tma_store_commit();
void tma_store_wait(int pending, bool until_written);

void load_matrices(u32* registers, u32 address, int count, bool transpose);
void store_matrices(const u32* registers, u32 address);

struct Position { int row, column; };

// A matrix in each thread's `registers`, or if there are none, in shared memory.
struct Operand {
  int element_bytes;
  const void* registers;
  int slots;
  Position (*position)(int thread, int slot);
  u64 descriptor;
  bool transposed;
};

constexpr int MOST_ROWS = 64, MOST_COLUMNS = 256, MOST_DEPTH = 64;

struct Contraction {
  int m, n, k;
  Operand a, b, c;
  bool accumulate, asynchronous;
  void (*add_products)(const void* a, const void* b, void* c, int m, int n, int k);  // on dense matrices
};

void contract(int threads, const Contraction& contraction);
void wgmma_fence();
void wgmma_commit();
void wgmma_wait(int pending);
void set_register_count();

}  // namespace emu
#pragma GCC visibility pop
