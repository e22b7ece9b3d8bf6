#include "history.h"

#include <unordered_set>

namespace emu {

void History::clear() {
  for (std::vector<Event> &events : events_)
    events.clear();
  copies_.clear();
  origins.clear();
}

std::vector<Event> History::before(uint32_t warp, uint32_t stamp) const {
  std::vector<Event> latest;
  std::unordered_set<uint32_t> seen;
  for (auto event = events_[warp].rbegin(); event != events_[warp].rend(); ++event)
    if (event->stamp <= stamp && seen.insert(event->offset).second)
      latest.push_back(*event);
  return latest;
}

} // namespace emu
