// Barriers of warps, blocks and clusters, shuffles, ballots, and the barriers that live in shared memory.
#pragma once
#include "scheduler.h"

namespace emu {

static Meeting cluster_meeting;

static void synchronise(Meeting& meeting, u32 count, const char* instruction) {
  if (!arrive(meeting, count, instruction)) return;
  order_memory(meeting, current);
  wake(meeting.present);
}

static u32 running_in_cluster() {
  u32 count = 0;
  for (u32 rank = 0; rank < launch.cluster; rank++) count += blocks[rank].running;
  return count;
}

static const char SYNC_BLOCK[] = "__syncthreads";

void sync_block() { synchronise(current->block->named[0], current->block->running, SYNC_BLOCK); }
void sync_cluster() { synchronise(cluster_meeting, running_in_cluster(), "cluster_sync"); }

void sync_warp() {
  const Team warp(32);
  synchronise(warp.meeting, warp.size, "__syncwarp");
}

void sync_named(int id, int count) {
  if (id < 0 || id > 15 || count <= 0 || count % 32)
    fail("is at barrier %d for %d threads; there are barriers 0 to 15, for multiples of 32", id, count);
  synchronise(current->block->named[id], count, "named_barrier");
}

// Blocks and clusters stop waiting for a warp once all of it has ended.
static void excuse_warp(Block& block, u32 size) {
  block.running -= size;
  for (Meeting* meeting : {&block.named[0], &cluster_meeting}) {
    if (meeting->present.empty() || (meeting != &cluster_meeting && meeting->instruction != SYNC_BLOCK)) continue;
    if ((meeting->expected -= size) > meeting->present.size()) continue;
    order_memory(*meeting, nullptr);
    wake(meeting->present);
  }
}

// A source lane outside the warp leaves the thread its own word. Shuffles do not order memory.
u64 shuffle(u32 mask, u64 word, int source_lane) {
  struct Request {
    u64 word;
    u32 source;
    mutable u64 result;
  } request = {word, u32(source_lane), word};
  if (mask != ~0u) fail("shuffles within part of a warp, which is not modelled");
  together(32, "a shuffle", &request, [](const Team& warp) {
    for (u32 lane = 0; lane < 32; lane++) {
      const Request& own = warp.request<Request>(lane);
      if (own.source < 32) own.result = warp.request<Request>(own.source).word;
    }
  });
  return request.result;
}

u32 ballot(u32 mask, bool vote) {
  struct Request {
    bool vote;
    mutable u32 votes;
  } request = {vote, 0};
  if (mask != ~0u) fail("votes within part of a warp, which is not modelled");
  together(32, "a ballot", &request, [](const Team& warp) {
    u32 votes = 0;
    for (u32 lane = 0; lane < 32; lane++) votes |= u32(warp.request<Request>(lane).vote) << lane;
    for (u32 lane = 0; lane < 32; lane++) warp.request<Request>(lane).votes = votes;
  });
  return request.votes;
}

static Barrier* find_barrier(Block& block, u32 address) {
  for (const auto& barrier : block.barriers)
    if (barrier->address == address) return barrier.get();
  return nullptr;
}

void barrier_init(u32 address, u32 count) {
  Block& block = *current->block;
  if (count == 0 || count >= 1 << 20) fail("gives a barrier a count of %u, which is out of range", count);
  write_shared(*current, block, shared_offset(address, 8, 8, "barrier_init"), 8, current->now, "barrier_init");
  Barrier* barrier = find_barrier(block, address);
  if (!barrier) barrier = block.barriers.emplace_back(new Barrier()).get();
  if (!barrier->waiting.empty()) fail("initialises a barrier that threads are waiting at");
  *barrier = {address, count, count, 0, current->now, {actor_count++, 1}};
  current->now.time++;  // so that a later store over the barrier has another stamp
}

static Block& block_of_rank(u32 rank, const char* instruction) {
  if (rank >= launch.cluster) fail("names block %u of a cluster of %u in %s", rank, launch.cluster, instruction);
  if (!blocks[rank].running) fail("reaches into block %u with %s after it has ended", blocks[rank].index, instruction);
  return blocks[rank];
}

static Barrier& barrier_at(Block& block, u32 address, const char* instruction) {
  const u32 offset = shared_offset(address, 8, 8, instruction);
  Barrier* const barrier = find_barrier(block, address);
  if (!barrier) fail("is at %s, but no barrier has been initialised at byte %u of shared memory", instruction, offset);
  if (!current->is_after(barrier->created)) fail_race(instruction, offset, barrier->created, "barrier_init");
  for (const Cell& cell : cells_at(block, offset, 8))
    if (cell.write.actor != barrier->created.actor || cell.write.time != barrier->created.time)
      fail("is at %s, but the barrier at byte %u of shared memory has been overwritten", instruction, offset);
  return *barrier;
}

static void end_phase_if_complete(Barrier& barrier) {
  if (barrier.missing_arrivals || barrier.missing_bytes) return;
  barrier.arrivals.add(barrier.loads);
  barrier.completed = Lesson(barrier.arrivals.result());
  barrier.loads.time++;
  barrier.missing_arrivals = barrier.count;
  wake(barrier.waiting);
}

void barrier_arrive(u32 address, u32 rank, u32 expected_bytes) {
  Block& block = block_of_rank(rank, "barrier_arrive");
  Barrier& barrier = barrier_at(block, address, "barrier_arrive");
  if (expected_bytes >= 1 << 20) fail("expects %u bytes at a barrier, which is out of range", expected_bytes);
  if (!barrier.missing_arrivals) fail("arrives at a barrier whose phase already has all its arrivals");
  if (&block != current->block) block.visit = current->now;
  current->release(barrier.arrivals);
  barrier.missing_bytes += expected_bytes;
  barrier.missing_arrivals--;
  end_phase_if_complete(barrier);
}

void barrier_wait(u32 address, u32 parity) {
  Barrier& barrier = barrier_at(*current->block, address, "barrier_wait");
  if (parity > 1) fail("waits for parity %u, which is neither 0 nor 1", parity);
  while ((barrier.loads.time - 1) % 2 == parity) {
    barrier.waiting.push_back(current);
    sleep_at("barrier_wait");
  }
  barrier.completed.teach(current->known);
  if (barrier.last_load < barrier.loads.time) barrier.last_load = 0;
}

}  // namespace emu
