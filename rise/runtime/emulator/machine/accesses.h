// Checks on every load and store. Kernels are compiled with the compiler's sanitizer instrumentation but without
// its libraries: the functions that the instrumentation calls are these.
#pragma once
#include "counters.h"
#include "scheduler.h"

namespace emu {

[[noreturn]] static void fail_access(const char* problem, const char* verb, u64 address, u64 bytes) {
  Region nearest = {u64(current->block->shared), launch.shared_bytes, "shared memory"};
  const auto distance = [=](const Region& region) {
    return address < region.begin ? region.begin - address : address - std::min(address, region.begin + region.bytes);
  };
  for (u32 at = 0; at < launch.region_count; at++)
    if (distance(launch.regions[at]) < distance(nearest)) nearest = launch.regions[at];
  fail("%s: it %s %llu bytes at byte %lld of %s, which has %llu", problem, verb, bytes, i64(address - nearest.begin),
       nearest.name, nearest.bytes);
}

void misaligned(const void* pointer, int bytes) { fail_access("is misaligned", "accesses", u64(pointer), bytes); }

// The regions of the last read and the last write, which the next ones are likely to be in. They stay empty
// while traffic is counted, so that the quick check need know nothing of counting.
static Region recent[2];

static void check_global(u64 address, u64 bytes, bool write) {
  for (const Region *region = launch.regions, *end = region + launch.region_count; region != end; region++)
    if (region->holds(address, bytes)) {
      if (write && !region->writable) fail_access("changes read-only memory", "writes", address, bytes);
      if (!launch.counts) recent[write] = *region;
      return;
    }
  fail_access("is out of bounds", write ? "writes" : "reads", address, bytes);
}

static inline bool is_shared(u64 address, u64 bytes) {
  return Region{u64(current->block->shared), launch.shared_bytes}.holds(address, bytes);
}

static void check_shared(u64 address, u64 bytes, bool write) {
  const u32 offset = address - u64(current->block->shared);
  if (write) write_shared(*current, *current->block, offset, bytes, current->now, "a write", true);
  else read_shared(*current, offset, bytes, "a read");
}

static void count_touch(const void* site, u64 address, u64 bytes, bool write) {
  if (is_shared(address, 1)) count_shared(site, address - u64(current->block->shared), bytes, write);
  else count_global(site, address, bytes, write);
}

__attribute__((noinline)) static void check_fully(u64 address, u64 bytes, u64 alignment, bool write, const void* site) {
  if (address & (alignment - 1)) misaligned((const void*)address, bytes);
  if (launch.counts) count_touch(site, address, bytes, write);
  if (is_shared(address, bytes)) check_shared(address, bytes, write);
  else check_global(address, bytes, write);
}

// This is always inlined, so the return address lies in the kernel, and tells its instructions apart.
DEVICE void check(const void* pointer, u64 bytes, u64 alignment, bool write) {
  const u64 address = u64(pointer);
  if (address % alignment == 0 && recent[write].holds(address, bytes)) return;
  if (address - stack_in_use >= STACK_BYTES) check_fully(address, bytes, alignment, write, __builtin_return_address(0));
}

// The word that holds a narrow element may stick out of its buffer, so one byte inside is enough.
bool check_atomic(const void* pointer, int bytes, const void* site) {
  const u64 address = u64(pointer);
  if (address % bytes) misaligned(pointer, bytes);
  if (launch.counts) count_touch(site, address, bytes, true);
  if (is_shared(address, bytes)) update_shared(*current, address - u64(current->block->shared), bytes);
  if (is_shared(address, 1)) return false;
  for (u32 at = 0; at < launch.region_count; at++) {
    const Region& region = launch.regions[at];
    if (region.writable && address < region.begin + region.bytes && region.begin < address + bytes) return true;
  }
  check_global(address, bytes, true);
  return true;
}

struct SourceLocation {
  const char* file;
  u32 line, column;
};

#pragma GCC visibility push(default)
extern "C" {
#define EMU_HOOKS(bytes) \
  void __tsan_read##bytes(void* address) { check(address, bytes, bytes, false); } \
  void __tsan_write##bytes(void* address) { check(address, bytes, bytes, true); } \
  void __tsan_volatile_read##bytes(void* address) { poll(), __tsan_read##bytes(address); } \
  void __tsan_volatile_write##bytes(void* address) { __tsan_write##bytes(address); }
EMU_HOOKS(1) EMU_HOOKS(2) EMU_HOOKS(4) EMU_HOOKS(8) EMU_HOOKS(16)

void __tsan_read_range(void* address, unsigned long bytes) { check(address, bytes, 1, false); }
void __tsan_write_range(void* address, unsigned long bytes) { check(address, bytes, 1, true); }
void __tsan_init() {}

void __ubsan_handle_out_of_bounds_abort(void* where, void*) {
  fail("is out of bounds: line %u subscripts a local array or a table past its end", ((SourceLocation*)where)->line);
}
void __ubsan_handle_divrem_overflow_abort(void* where, void*, void*) {
  fail("divides an integer by zero on line %u", ((SourceLocation*)where)->line);
}
}
#pragma GCC visibility pop

}  // namespace emu
