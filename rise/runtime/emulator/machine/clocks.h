// Vector clocks: who is known to have done what. An actor is a thread, a warpgroup's tensor cores, or the TMA
// loads of one barrier. Each counts its own time from 1.
#pragma once
#include <memory>
#include <vector>

#include "machine.h"

namespace emu {

struct Stamp {
  u32 actor = 0, time = 0;
};

struct Times {
  std::vector<u32> by_actor;

  bool covers(Stamp stamp) const { return stamp.time <= (stamp.actor < by_actor.size() ? by_actor[stamp.actor] : 0); }
};

// Never changed, so all the threads that leave a barrier share one.
using Clock = std::shared_ptr<const Times>;

// The union of clocks and stamps.
class Merger {
 public:
  Times times;

  void add(const Clock& clock) {
    if (clock == last) return;
    last = clock;
    const std::vector<u32>& other = clock->by_actor;
    reserve(other.size());
    for (u64 actor = 0; actor < other.size(); actor++) raise(actor, other[actor]);
  }
  void add(Stamp stamp) {
    reserve(stamp.actor + 1);
    raise(stamp.actor, stamp.time);
  }
  Clock result() const { return std::make_shared<const Times>(times); }

 private:
  Clock last;

  void reserve(u64 actors) {
    if (times.by_actor.size() < actors) times.by_actor.resize((actors + 31) / 32 * 32);
  }
  void raise(u64 actor, u32 time) { times.by_actor[actor] = std::max(times.by_actor[actor], time); }
};

// Adds one clock to many threads' clocks. Threads that shared a clock before share one afterwards.
class Lesson {
 public:
  explicit Lesson(Clock news = nullptr) : news(std::move(news)) {}

  void teach(Clock& known) {
    if (!news) return;
    if (known != before) {
      Merger merger;
      merger.add(before = known);
      merger.add(news);
      after = merger.result();
    }
    known = after;
  }

 private:
  Clock news, before, after;
};

}  // namespace emu
