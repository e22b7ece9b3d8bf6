// What each warp has done at mbarriers, so that a race can be told in terms of waits and arrivals.
#pragma once

#include <unordered_map>
#include <vector>

#include "clock.h"

namespace emu {

// As in `_pipes.py`. A stale wait passes on a phase that its warp has seen before, or on none.
enum class Deed : uint32_t { arrival, wait, stale_wait };

struct Event {
  Deed deed;
  // The warp's accesses from `stamp` on come after the event. `offset` is the mbarrier's.
  uint32_t stamp, site, offset, completions;
};

class History {
public:
  void clear();
  void add(uint32_t warp, Event event) { events_[warp].push_back(event); }
  // Notes who started the copy that an engine has stamped so.
  void add_copy(uint32_t stamp, Record start) { copies_[stamp] = start; }

  Record start_of_copy(uint32_t stamp) const { return copies_.at(stamp); }
  // The warp's last event at each mbarrier before an access, the latest first.
  std::vector<Event> before(uint32_t warp, uint32_t stamp) const;

  // The site that last initialised each mbarrier. It tells apart two that have the same offset in turn.
  std::unordered_map<uint32_t, uint32_t> origins;

private:
  std::array<std::vector<Event>, kMaxWarps> events_;
  std::unordered_map<uint32_t, Record> copies_;
};

} // namespace emu
