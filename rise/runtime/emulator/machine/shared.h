// Shared memory, with a race detector. Two accesses to one byte, of which one writes, must be ordered by barriers,
// whatever order the threads happened to run in. A copy writes until its wait, so an early access is a race too.
#pragma once
#include <algorithm>

#include "state.h"

namespace emu {

// Shared addresses start here, so that an offset passed as an address is caught.
constexpr u32 SHARED_BASE = 0x1000;
// The time of a cp.async before its wait: later than anything.
constexpr u32 IN_FLIGHT = ~0u;

// The writes that some `async_proxy_fence` has followed.
static Merger fenced;

// A racing store is harmless if it changes nothing, as when several threads store one result. That is known only
// after the store, so the verdict is put off.
static struct {
  const u8* place = nullptr;
  u32 offset, bytes;
  u8 before[16];
  Stamp other;
  const char* other_access;
} suspect;

static void reset_shared(Block& block) {
  alignas(1024) static u8 memory[MOST_BLOCKS][MOST_SHARED_BYTES + 4096];
  block.shared = memory[block.rank] + 2048;
  for (u32 at = 0; at < launch.shared_bytes; at += 2) *(u16*)(block.shared + at) = EMU_POISON;
  block.cell_shift = 4;
  block.cells.assign((launch.shared_bytes + 15) / 16, Cell());
}

u8* shared_memory() { return current->block->shared; }

u32 shared_address(const void* pointer) {
  const i64 offset = (const u8*)pointer - current->block->shared;
  if (offset != i32(offset)) fail("takes the shared address of a pointer that is not to shared memory");
  return SHARED_BASE + offset;
}

static u32 shared_offset(u32 address, u32 bytes, u32 alignment, const char* instruction) {
  const u32 offset = address - SHARED_BASE;
  if (u64(offset) + bytes > launch.shared_bytes)
    fail("is out of bounds: %s touches %u bytes at byte %d of shared memory, which has %u", instruction, bytes,
         i32(offset), launch.shared_bytes);
  if (offset % alignment)
    fail("is misaligned: %s needs a multiple of %u, not byte %u of shared memory", instruction, alignment, offset);
  return offset;
}

[[noreturn]] static void fail_race(const char* access, u32 offset, Stamp other, const char* other_access) {
  char who[64];
  if (is_thread(other.actor) && other.time != IN_FLIGHT) {
    const u32 block = blocks[other.actor / launch.threads].index;
    snprintf(who, sizeof who, "thread %u of block %u", other.actor % launch.threads, block);
  } else {
    strcpy(who, is_thread(other.actor) ? "cp.async" : is_tensor_cores(other.actor) ? "wgmma" : "a TMA load");
  }
  fail("is in a race: %s at byte %u of shared memory has no barrier or wait between it and the %s by %s", access,
       offset, other_access, who);
}

DEVICE void judge_suspect() {
  if (!suspect.place) return;
  if (memcmp(suspect.place, suspect.before, suspect.bytes))
    fail_race("a write", suspect.offset, suspect.other, suspect.other_access);
  suspect.place = nullptr;
}

__attribute__((noinline)) static void halve_cells(Block& block) {
  std::vector<Cell>& cells = block.cells;
  cells.resize(2 * cells.size());
  for (u64 at = cells.size(); at--;) cells[at] = cells[at / 2];
  block.cell_shift--;
}

struct Cells {
  Cell *first, *last;
  Cell* begin() const { return first; }
  Cell* end() const { return last; }
};

static inline Cells cells_at(Block& block, u32 offset, u32 bytes) {
  while ((offset | bytes) & ((1 << block.cell_shift) - 1)) halve_cells(block);
  Cell* const first = block.cells.data() + (offset >> block.cell_shift);
  return {first, first + (bytes >> block.cell_shift)};
}

static inline void note_read(Cell& cell, Stamp stamp) {
  if (cell.read.actor != stamp.actor) cell.earlier_read = cell.read;
  cell.read = stamp;
}

static inline void read_shared(const Thread& reader, u32 offset, u32 bytes, const char* access) {
  for (Cell& cell : cells_at(*reader.block, offset, bytes)) {
    if (!reader.is_after(cell.write)) fail_race(access, offset, cell.write, "write");
    note_read(cell, reader.now);
  }
}

// `writer` starts a write, which takes effect at `stamp`. A plain `store` follows this call at once.
static void write_shared(const Thread& writer, Block& block, u32 offset, u32 bytes, Stamp stamp, const char* access,
                         bool store = false) {
  judge_suspect();
  for (Cell& cell : cells_at(block, offset, bytes)) {
    if (cell.reads_in_flight)
      fail("is in a race: %s at byte %u of shared memory comes before the wait for a wgmma or TMA store that reads it",
           access, offset);
    Stamp written = stamp;
    for (const Stamp* other : {&cell.write, &cell.read, &cell.earlier_read}) {
      if (writer.is_after(*other)) continue;
      const char* const other_access = other == &cell.write ? "write" : "read";
      if (!store || bytes > 16 || !is_thread(other->actor) || other->time == IN_FLIGHT)
        fail_race(access, offset, *other, other_access);
      suspect = {block.shared + offset, offset, bytes, {}, *other, other_access};
      memcpy(suspect.before, suspect.place, bytes);
      written = Stamp();  // either thread may read it back
    }
    cell = {written};
  }
}

// An atomic is a write that races with everything but other atomics.
static void update_shared(const Thread& writer, u32 offset, u32 bytes) {
  for (Cell& cell : cells_at(*writer.block, offset, bytes))
    if (cell.atomic) cell.write = Stamp();
  write_shared(writer, *writer.block, offset, bytes, writer.now, "an atomic");
  for (Cell& cell : cells_at(*writer.block, offset, bytes)) cell.atomic = true;
}

void async_proxy_fence() {
  current->fences.push_back(current->now.time);
  current->known_at_fence = current->known;
  current->release(fenced);
}

// Whether a fence lies between a thread's access and now: one of that thread's, or one of the current thread's.
static bool is_fenced(Stamp access) {
  if (current->known_at_fence && current->known_at_fence->covers(access)) return true;
  const std::vector<u32>& fences = threads[access.actor].fences;
  const auto next = std::lower_bound(fences.begin(), fences.end(), access.time);
  return next != fences.end() && current->is_after({access.actor, *next});
}

// A barrier alone does not order a TMA load after the loads and stores of threads.
static void begin_async_write(Block& block, u32 offset, Stamp stamp) {
  Stamp unfenced;
  for (const Cell& cell : cells_at(block, offset, 16))
    for (const Stamp access : {cell.write, cell.read, cell.earlier_read})
      if (access.time && is_thread(access.actor) && !is_fenced(access)) unfenced = access;
  write_shared(*current, block, offset, 16, stamp, "a TMA load");
  if (unfenced.time)
    fail("lacks an async_proxy_fence: a TMA load writes byte %u of shared memory, which thread %u has used", offset,
         unfenced.actor % launch.threads);
}

// wgmma and TMA stores read 16-byte chunks from their issue to their wait.
static void begin_async_read(const Thread& reader, u32 offset, const char* access) {
  for (Cell& cell : cells_at(*reader.block, offset, 16)) {
    if (!reader.is_after(cell.write)) fail_race(access, offset, cell.write, "write");
    if (is_thread(cell.write.actor) && !fenced.times.covers(cell.write))
      fail("lacks an async_proxy_fence: %s reads byte %u of shared memory, which thread %u wrote", access, offset,
           cell.write.actor % launch.threads);
    cell.reads_in_flight++;
  }
}

static void end_async_read(u32 offset, Stamp stamp) {
  for (Cell& cell : cells_at(*current->block, offset, 16)) {
    cell.reads_in_flight--;
    note_read(cell, stamp);
  }
}

// TMA and wgmma permute the 16-byte chunks of each `width` bytes by the address bits from 7 up. 0 is no swizzle.
static u32 swizzled(u32 address, u32 width) { return width ? address ^ (address >> 3 & (width - 16)) : address; }

}  // namespace emu
