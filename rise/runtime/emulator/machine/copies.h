// Asynchronous copies: cp.async, and TMA in both directions.
#pragma once
#include "accesses.h"
#include "barriers.h"

namespace emu {

void cp_async(u32 destination, const void* source, int valid_bytes) {
  const u32 offset = shared_offset(destination, 16, 16, "cp.async");
  if (valid_bytes < 0 || valid_bytes > 16) fail("asks cp.async for %d of 16 bytes", valid_bytes);
  if (valid_bytes) {
    if (u64(source) % 16) misaligned(source, 16);
    check_global(u64(source), valid_bytes, false);
  }
  write_shared(*current, *current->block, offset, 16, {current->now.actor, IN_FLIGHT}, "cp.async");
  if (launch.counts) {
    count_global(__builtin_return_address(0), u64(source), valid_bytes, false);
    count_shared(__builtin_return_address(0), offset, 16, true);
  }
  current->cp_asyncs.add({offset, valid_bytes, (u8*)source});
}

void cp_async_commit() { current->cp_asyncs.commit(); }

void cp_async_wait(int pending) {
  judge_suspect();
  current->cp_asyncs.finish(pending, [](Chunk& chunk) {
    if (chunk.bytes) memcpy(chunk.data, chunk.global, chunk.bytes);
    memcpy(current->block->shared + chunk.shared, chunk.data, 16);
    for (Cell& cell : cells_at(*current->block, chunk.shared, 16)) cell.write = current->now;
  });
}

// What tensor_maps.py puts in a `TensorMap`. Axes run from the innermost, and strides are in bytes.
struct Tensor {
  u64 signature, address, extents[5], strides[5];
  u16 box[5], rank, swizzle;
};
static_assert(sizeof(Tensor) <= sizeof(TensorMap));

static const Tensor& tensor_of(const TensorMap* map, int rank, const int* corner) {
  check(map, sizeof(TensorMap), alignof(TensorMap), false);
  const Tensor& tensor = *(const Tensor*)map;
  if (tensor.signature != EMU_TENSOR_SIGNATURE) fail("gives TMA something that is not a tensor map");
  if (tensor.rank != rank) fail("gives TMA %d coordinates for a tensor map of rank %d", rank, tensor.rank);
  if (corner[0] * tensor.strides[0] % 16)
    fail("is misaligned: a TMA box starts at element %d of a row, which is not a multiple of 16 bytes", corner[0]);
  return tensor;
}

// The box at `corner`, whose copy lies at the shared address `start`. A chunk's `bytes` lie inside the tensor.
static const std::vector<Chunk>& chunks_of(const Tensor& tensor, const int* corner, u32 start, bool store) {
  static std::vector<Chunk> chunks;
  chunks.clear();
  const i64 element = tensor.strides[0], row_bytes = tensor.box[0] * element;
  u64 rows = 1;
  for (int axis = 1; axis < tensor.rank; axis++) rows *= tensor.box[axis];
  shared_offset(start, rows * row_bytes, 128, "TMA");
  for (u64 row = 0; row < rows; row++) {
    u64 address = tensor.address, rest = row;
    bool inside = true;
    for (int axis = 1; axis < tensor.rank; rest /= tensor.box[axis++]) {
      const u64 index = corner[axis] + rest % tensor.box[axis];
      inside &= index < tensor.extents[axis];
      address += index * tensor.strides[axis];
    }
    for (i64 along = 0; along < row_bytes; along += 16) {
      const i64 byte = corner[0] * element + along, left = i64(tensor.extents[0]) * element - byte;
      const int bytes = inside && byte >= 0 && left > 0 ? std::min<i64>(left, 16) : 0;
      if (bytes) check_global(address + byte, bytes, store);
      const u32 place = swizzled(start + row * row_bytes + along, tensor.swizzle);
      chunks.push_back({shared_offset(place, 16, 16, "TMA"), bytes, (u8*)(address + byte)});
    }
  }
  return chunks;
}

// The bytes move at once, but carry the stamp of the barrier's phase: until a thread has waited for that phase,
// touching them is a fault.
void tma_load(u32 destination, const TensorMap* map, u32 barrier_address, u32 block_mask, int rank, const int* corner) {
  const std::vector<Chunk>& chunks = chunks_of(tensor_of(map, rank, corner), corner, destination, false);
  if (launch.counts) count_box(chunks, __builtin_popcount(block_mask), false);
  for (u32 target = 0; block_mask >> target; target++) {
    if (!(block_mask >> target & 1)) continue;
    Block& block = block_of_rank(target, "a TMA load");
    Barrier& barrier = barrier_at(block, barrier_address, "a TMA load");
    for (const Chunk& chunk : chunks) {
      begin_async_write(block, chunk.shared, barrier.loads);
      memset(block.shared + chunk.shared, 0, 16);
      if (chunk.bytes) memcpy(block.shared + chunk.shared, chunk.global, chunk.bytes);
    }
    barrier.last_load = barrier.loads.time;
    barrier.missing_bytes -= 16 * chunks.size();
    end_phase_if_complete(barrier);
  }
}

void tma_store(const TensorMap* map, u32 source, int rank, const int* corner) {
  const Tensor& tensor = tensor_of(map, rank, corner);
  for (int axis = 0; axis < rank; axis++)
    if (corner[axis] < 0) fail("starts a TMA store at coordinate %d, and only loads may start below 0", corner[axis]);
  const std::vector<Chunk>& chunks = chunks_of(tensor, corner, source, true);
  if (launch.counts) count_box(chunks, 1, true);
  for (const Chunk& chunk : chunks) {
    begin_async_read(*current, chunk.shared, "a TMA store");
    current->tma_stores.add(chunk);
  }
}

void tma_store_commit() { current->tma_stores.commit(); }

static void write_out(const Chunk& chunk) {
  if (chunk.bytes) memcpy(chunk.global, chunk.data, chunk.bytes);
}

void tma_store_wait(int pending, bool until_written) {
  current->tma_stores.visit(pending, [](Chunk& chunk) {
    if (chunk.read) return;
    memcpy(chunk.data, current->block->shared + chunk.shared, 16);
    end_async_read(chunk.shared, current->now);
    chunk.read = true;
  });
  if (until_written) current->tma_stores.finish(pending, write_out);
}

// When a thread ends, its stores must be done with shared memory. They then reach global memory.
DEVICE void end_copies() {
  for (const auto& entry : current->tma_stores.entries) {
    if (!entry.work.read) fail("ends without a wait for its TMA store, which still reads shared memory");
    write_out(entry.work);
  }
  current->tma_stores.entries.clear();
  current->cp_asyncs.entries.clear();
}

}  // namespace emu
