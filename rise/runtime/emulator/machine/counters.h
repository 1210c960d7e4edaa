// Counts a launch's memory traffic, if it asks for that. Lanes run one after another, so a warp's access is put
// together afterwards: it is the nth time that each lane executed one instruction.
#pragma once
#include <algorithm>
#include <map>
#include <tuple>

#include "state.h"

namespace emu {

// `Counts` of counters.py.
struct Counts {
  u64 global_loaded, global_stored, global_accesses, sectors, lines;
  u64 shared_loaded, shared_stored, shared_accesses, bank_conflicts;
};

constexpr u32 SECTOR = 32, LINE = 128, BANKS = 32, BANK_BYTES = 4;

struct Touch {
  u64 address;
  u32 bytes, lane;
};
using Access = std::vector<Touch>;

struct Instruction {
  u32 executions[32];  // by lane
  std::vector<Access> accesses;
};

// For each block of the cluster: by address in the code, warp, and whether the memory is shared.
static std::map<std::tuple<const void*, u32, bool>, Instruction> instructions[MOST_BLOCKS];

static void note_touch(const void* site, bool shared, u64 address, u32 bytes) {
  const u32 lane = current->index % 32;
  Instruction& instruction = instructions[current->block->rank][{site, current->index / 32, shared}];
  const u32 occurrence = instruction.executions[lane]++;
  if (occurrence == instruction.accesses.size()) instruction.accesses.emplace_back();
  instruction.accesses[occurrence].push_back({address, bytes, lane});
}

// The distinct pieces of `unit` bytes that some of the lanes touch.
static const std::vector<u64>& units_of(const Access& access, u32 unit, u32 first_lane = 0, u32 lanes = 32) {
  static std::vector<u64> units;
  units.clear();
  for (const Touch& touch : access)
    if (touch.bytes && touch.lane - first_lane < lanes)
      for (u64 at = touch.address / unit; at * unit < touch.address + touch.bytes; at++) units.push_back(at);
  std::sort(units.begin(), units.end());
  units.erase(std::unique(units.begin(), units.end()), units.end());
  return units;
}

static void count_global_access(const Access& access, Counts& counts) {
  counts.global_accesses++;
  counts.sectors += units_of(access, SECTOR).size();
  counts.lines += units_of(access, LINE).size();
}

// Wide accesses go half or a quarter of a warp at a time. Each further word in a bank costs one more pass.
static void count_shared_access(const Access& access, Counts& counts) {
  counts.shared_accesses++;
  const u32 lanes = BANKS * BANK_BYTES / std::clamp(access[0].bytes, BANK_BYTES, 16u);
  for (u32 first = 0; first < 32; first += lanes) {
    u32 words[BANKS] = {}, passes = 1;
    for (const u64 word : units_of(access, BANK_BYTES, first, lanes)) passes = std::max(passes, ++words[word % BANKS]);
    counts.bank_conflicts += passes - 1;
  }
}

static void count_accesses_of(const Block& block) {
  for (const auto& [key, instruction] : instructions[block.rank])
    for (const Access& access : instruction.accesses)
      (std::get<bool>(key) ? count_shared_access : count_global_access)(access, *launch.counts);
  instructions[block.rank].clear();
}

// Buffers lie awkwardly here, but on the card each starts a line. The last region holds constants, which do not count.
static bool move_to_card(u64& address, u64 bytes) {
  for (u64 at = 0; at + 1 < launch.region_count; at++) {
    const Region& region = launch.regions[at];
    if (address < region.begin + region.bytes && region.begin < address + bytes) {
      address += ((at + 1) << 48) - region.begin;
      return true;
    }
  }
  return false;
}

static void count_global_bytes(u64 bytes, bool write) {
  (write ? launch.counts->global_stored : launch.counts->global_loaded) += bytes;
}

static void count_shared_bytes(u64 bytes, bool write) {
  (write ? launch.counts->shared_stored : launch.counts->shared_loaded) += bytes;
}

__attribute__((cold)) static void count_global(const void* site, u64 address, u32 bytes, bool write) {
  if (bytes && !move_to_card(address, bytes)) return;
  count_global_bytes(bytes, write);
  note_touch(site, false, address, bytes);
}

__attribute__((cold)) static void count_shared(const void* site, u32 offset, u32 bytes, bool write) {
  count_shared_bytes(bytes, write);
  note_touch(site, true, offset, bytes);
}

// A TMA box is one access to global memory. Its `copies` in shared memory do not go through the lanes.
__attribute__((cold)) static void count_box(const std::vector<Chunk>& chunks, u32 copies, bool store) {
  Access access;
  for (const Chunk& chunk : chunks)
    if (u64 address = u64(chunk.global); chunk.bytes && move_to_card(address, chunk.bytes)) {
      count_global_bytes(chunk.bytes, store);
      access.push_back({address, u32(chunk.bytes), 0});
    }
  count_global_access(access, *launch.counts);
  count_shared_bytes(16 * chunks.size() * copies, !store);
}

}  // namespace emu
