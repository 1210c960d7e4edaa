// Runs a launch, one cluster at a time. This file is the machine's only translation unit.
#include "copies.h"
#include "halves.h"
#include "matrices.h"

namespace emu {

static Fiber fibers[MOST_BLOCKS * MOST_THREADS];

// Even positions upwards and then odd ones downwards, so that each neighbour comes first in some pair.
static u32 shuffled(u32 position, u32 count) {
  const u32 evens = (count + 1) / 2;
  return position < evens ? 2 * position : 2 * (count - 1 - position) + 1;
}

static void begin_block(Block& block, u32 index) {
  block.index = index;
  block.running = launch.threads;
  block.visit = Stamp();
  block.barriers.clear();
  reset_shared(block);
}

static void end_block(Block& block) {
  if (block.visit.time) fail("ends its block while another block of the cluster may still arrive at its barriers");
  for (const auto& barrier : block.barriers)
    if (barrier->last_load) fail("ends its block without a wait for a TMA load");
  for (const Warpgroup& group : block.warpgroups)
    if (!group.products.entries.empty()) fail("ends its block without a wait for a wgmma");
  if (launch.counts) count_accesses_of(block);
}

DEVICE void run_thread() {
  current->polls = 0;
  launch.kernel(launch.arguments);
  judge_suspect();
  end_copies();
}

// With nothing to wait for, one fiber plays every thread in turn.
static void run_plain_loop() {
  for (u32 position = 0; position < launch.blocks; position++) {
    begin_block(blocks[0], shuffled(position, launch.blocks));
    for (u32 turn = 0; turn < launch.threads; turn++) {
      current->index = position % 2 ? turn : launch.threads - 1 - turn;
      current->now = {current->index, 1};
      run_thread();
    }
    end_block(blocks[0]);
    if (launch.shared_bytes) fenced = Merger();
  }
}

static void run_own_thread() {
  run_thread();
  Block& block = *current->block;
  if (current->is_after(block.visit)) block.visit = Stamp();
  if (--block.warps[current->index / 32].running == 0) excuse_warp(block, Team(32).size);
  if (!block.running) end_block(block);
}

void fiber_main() {
  for (;;) {
    launch.synchronises ? run_own_thread() : run_plain_loop();
    run_next(*current->fiber);
  }
}

static void begin_cluster(u32 first_block, u32 fiber_count) {
  const Clock nothing = Merger().result();
  actor_count = launch.cluster * launch.threads;
  fenced = Merger();
  cluster_meeting.present.clear();
  for (u32 rank = 0; rank < launch.cluster; rank++) {
    Block& block = blocks[rank];
    block.rank = rank;
    begin_block(block, first_block + rank);
    for (Meeting& meeting : block.named) meeting.present.clear();
    for (Warpgroup& group : block.warpgroups) group = {{}, {actor_count++, 0}};
    for (u32 first = 0; first < launch.threads; first += 32) {
      block.warps[first / 32].meeting.present.clear();
      block.warps[first / 32].running = std::min(32u, launch.threads - first);
    }
  }
  static std::vector<Thread*> starting;
  for (u32 actor = 0; actor < fiber_count; actor++) {
    threads[actor] = {actor % launch.threads, &blocks[actor / launch.threads], {actor, 1}, nothing, &fibers[actor]};
    starting.push_back(&threads[actor]);
  }
  backwards = first_block / launch.cluster % 2;
  wake(starting);
}

// Names each run of threads that wait at the same instruction.
static void report_deadlock() {
  int length = 0;
  for (u64 first = 0, end; first < threads.size() && length < int(sizeof fault) - 128; first = end) {
    const Thread& thread = threads[first];
    for (end = first; end < threads.size(); end++)
      if (threads[end].waits_at != thread.waits_at || threads[end].block != thread.block) break;
    length += snprintf(fault + length, sizeof fault - length, "%s threads %u to %u of block %u %s%s",
                       length ? ";" : "deadlock:", thread.index, threads[end - 1].index, thread.block->index,
                       thread.waits_at ? "wait at " : "have ended", thread.waits_at ? thread.waits_at : "");
  }
}

static void run_launch() {
  const u32 fiber_count = launch.synchronises ? launch.cluster * launch.threads : 1;
  const u32 clusters = launch.synchronises ? launch.blocks / launch.cluster : 1;
  for (u32 at = 0; at < fiber_count; at++)
    if (!fibers[at].stack && !fibers[at].allocate()) return void(strcpy(fault, "no memory for the threads' stacks"));
  threads.resize(fiber_count);
  for (u32 position = 0; position < clusters && !*fault; position++) {
    begin_cluster(shuffled(position, clusters) * launch.cluster, fiber_count);
    run_next(host);
    if (!*fault && launch.synchronises && running_in_cluster()) report_deadlock();
  }
}

}  // namespace emu

// Returns the fault, or an empty string. Only one launch may run at a time.
extern "C" __attribute__((visibility("default"))) const char* emu_launch(const emu::Launch* description) {
  using namespace emu;
  launch = *description;
  host.started = true;
  *fault = 0;
  run_launch();
  layouts.clear();
  recent[0] = recent[1] = Region();
  if (*fault) {
    for (Fiber& fiber : fibers) fiber.started = false;
    ready.clear();
    for (auto& of_block : instructions) of_block.clear();
    suspect.place = nullptr;
  }
  return fault;
}
