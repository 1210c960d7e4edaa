// The state of the launch in progress, and how a fault ends it. One cluster of blocks runs at a time.
#pragma once
#include <cstdarg>
#include <cstdio>
#include <cstring>

#include "clocks.h"
#include "fibers.h"

namespace emu {

// `Region` and `Launch` are filled in by backend.py.
struct Region {
  u64 begin, bytes;
  const char* name;
  bool writable;

  bool holds(u64 address, u64 size) const { return address - begin < bytes && size <= bytes - (address - begin); }
};

struct Counts;

struct Launch {
  void (*kernel)(void* const* arguments);
  void* const* arguments;
  const Region* regions;
  u32 region_count, blocks, threads, cluster, shared_bytes;
  bool synchronises;
  Counts* counts;  // null unless traffic is counted
};

// Asynchronous work, which is committed in groups and finished oldest first.
template <class Work> struct Groups {
  struct Entry {
    u64 group;
    Work work;
  };
  std::vector<Entry> entries;
  u64 open_group = 0;

  void add(Work work) { entries.push_back({open_group, std::move(work)}); }
  void commit() { open_group++; }

  // Applies `step` to all but the newest `pending` committed groups; returns how many entries that was.
  template <class Step> u64 visit(u64 pending, Step step) {
    u64 count = 0;
    while (count < entries.size() && entries[count].group + pending < open_group) step(entries[count++].work);
    return count;
  }
  template <class Step> void finish(u64 pending, Step step) {
    const u64 count = visit(pending, step);
    entries.erase(entries.begin(), entries.begin() + count);
  }
};

// Up to 16 bytes on their way between global and shared memory.
struct Chunk {
  u32 shared;
  int bytes;
  u8* global;
  u8 data[16];
  bool read;
};

struct Block;

struct Thread {
  u32 index;
  Block* block;
  Stamp now;
  Clock known;
  Fiber* fiber;
  const char* waits_at;  // null while it can run
  const void* request;   // its operands in a collective instruction
  u32 polls;
  Groups<Chunk> cp_asyncs, tma_stores;
  std::vector<u32> fences;  // the time of each of its async_proxy_fences
  Clock known_at_fence;     // what came before the last of them

  bool is_after(Stamp stamp) const { return stamp.actor == now.actor ? stamp.time <= now.time : known->covers(stamp); }

  // Whoever learns from `merger` comes after all that this thread has done so far.
  void release(Merger& merger) {
    merger.add(known);
    merger.add(now);
    now.time++;
  }
};

// Where threads wait for each other.
struct Meeting {
  std::vector<Thread*> present;
  const char* instruction;
  u32 expected;
};

struct Barrier {
  u32 address, count, missing_arrivals;
  i64 missing_bytes;
  Stamp created, loads;  // the time of `loads` is the number of the phase in progress, from 1
  u32 last_load;         // the phase of the last TMA load, or 0 once a thread has waited for it
  Merger arrivals;
  Lesson completed;
  std::vector<Thread*> waiting;
};

struct Warp {
  Meeting meeting;
  u32 running;
};

// A contraction that has been issued.
struct Product {
  Contraction form;
  std::vector<u8> a, b;
  std::vector<u8*> accumulators;  // by thread
  std::vector<u32> chunks;        // the shared memory that it reads
};

struct Warpgroup {
  Meeting meeting;
  Stamp tensor_cores;
  bool fenced;
  Groups<Product> products;
};

// The history of a few bytes of shared memory.
struct Cell {
  Stamp write, read, earlier_read;  // the two reads are by different actors
  u16 reads_in_flight = 0;
  bool atomic = false;  // whether `write` was an atomic
};

struct Block {
  u32 index, rank, running;
  u8* shared;
  std::vector<Cell> cells;
  u32 cell_shift;  // log2 of a cell's bytes, which shrinks to fit the narrowest access
  Warp warps[32];
  Warpgroup warpgroups[8];
  Meeting named[16];
  std::vector<std::unique_ptr<Barrier>> barriers;
  Stamp visit;  // the last arrival from another block, until a thread that ends is known to come after it
};

constexpr u32 MOST_BLOCKS = 8, MOST_THREADS = 1024, MOST_SHARED_BYTES = 228 * 1024;

static Launch launch;
static Block blocks[MOST_BLOCKS];
static std::vector<Thread> threads;
static Thread* current;  // null between threads
static u32 actor_count;
static Fiber host;
static char fault[1024];

// Actors are numbered: the cluster's threads, then 8 warpgroups for each block, then barriers as they are made.
static bool is_thread(u32 actor) { return actor < launch.cluster * launch.threads; }
static bool is_tensor_cores(u32 actor) { return !is_thread(actor) && actor < launch.cluster * (launch.threads + 8); }

// Abandons the launch. Nothing on the fibers' stacks is destroyed.
[[noreturn]] __attribute__((cold, format(printf, 1, 2))) static void fail(const char* format, ...) {
  int length = 0;
  if (current) length = snprintf(fault, sizeof fault, "thread %u of block %u ", current->index, current->block->index);
  va_list values;
  va_start(values, format);
  vsnprintf(fault + length, sizeof fault - length, format, values);
  va_end(values);
  jump_to(host);
}

u32 thread_index() { return current->index; }
u32 block_index() { return current->block->index; }
u32 thread_count() { return launch.threads; }
u32 block_count() { return launch.blocks; }
u32 block_rank() { return current->block->rank; }

}  // namespace emu
