// Which thread runs next. The one woken last goes first and runs until it has to wait, so that warps get as far
// apart as their barriers allow. Groups are woken in alternating directions.
#pragma once
#include "shared.h"

namespace emu {

static std::vector<Thread*> ready;
static bool backwards;
static u64 stack_in_use;

static void wake(std::vector<Thread*>& sleepers) {
  for (Thread* thread : sleepers) thread->waits_at = nullptr;
  if ((backwards = !backwards)) ready.insert(ready.end(), sleepers.begin(), sleepers.end());
  else ready.insert(ready.end(), sleepers.rbegin(), sleepers.rend());
  sleepers.clear();
}

// Leaves `from` for the next ready thread, or for the host if there is none.
static void run_next(Fiber& from) {
  judge_suspect();
  if (ready.empty()) {
    current = nullptr;
    return switch_fiber(from, host);
  }
  current = ready.back();
  ready.pop_back();
  stack_in_use = u64(current->fiber->stack);
  switch_fiber(from, *current->fiber);
}

static void sleep_at(const char* instruction) {
  if (!launch.synchronises) fail("waits at %s, but the launch says that it does not synchronise", instruction);
  current->waits_at = instruction;
  run_next(*current->fiber);
}

// A volatile read may be part of a loop that waits for another thread.
static void poll() {
  if (++current->polls > 1 << 20) fail("is in a deadlock: it polls memory that no running block changes");
  if (!launch.synchronises) return;
  ready.insert(ready.begin(), current);
  run_next(*current->fiber);
}

// Returns true to the last of `count` threads, which does their work and then wakes the meeting. To the others it
// returns false once that is done.
static bool arrive(Meeting& meeting, u32 count, const char* instruction, const void* request = nullptr) {
  if (meeting.present.empty()) meeting.instruction = instruction;
  else if (meeting.instruction != instruction || meeting.expected != count)
    fail("has diverged: it is at %s for %u threads, while thread %u is at %s for %u", instruction, count,
         meeting.present[0]->index, meeting.instruction, meeting.expected);
  meeting.expected = count;
  current->request = request;
  if (meeting.present.size() + 1 == count) return true;
  meeting.present.push_back(current);
  sleep_at(instruction);
  return false;
}

// Orders what each thread at the meeting did before it, with what each does after.
static void order_memory(Meeting& meeting, Thread* last) {
  Merger merger;
  for (Thread* thread : meeting.present) thread->release(merger);
  if (last) last->release(merger);
  const Clock clock = merger.result();
  for (Thread* thread : meeting.present) thread->known = clock;
  if (last) last->known = clock;
}

// The `width` threads, a warp or a warpgroup, that execute an instruction together with the current one.
struct Team {
  Thread* members;
  u32 size;
  Meeting& meeting;

  explicit Team(u32 width)
      : members(current - current->index % width),
        size(std::min(width, launch.threads - current->index / width * width)),
        meeting(width == 32 ? current->block->warps[current->index / 32].meeting
                            : current->block->warpgroups[current->index / 128].meeting) {}

  template <class Request> const Request& request(u32 member) const { return *(const Request*)members[member].request; }
};

// Runs `work(team)` once all of a full team have arrived.
template <class Work> static void together(u32 width, const char* instruction, const void* request, Work work) {
  const Team team(width);
  if (team.size != width) fail("is at %s, which needs %u threads and has only %u", instruction, width, team.size);
  if (!arrive(team.meeting, width, instruction, request)) return;
  work(team);
  wake(team.meeting.present);
}

}  // namespace emu
