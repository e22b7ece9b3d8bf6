#include "handovers.h"

#include "cohort.h"
#include "machine.h"

namespace emu {
namespace {

constexpr uint64_t kSeveralCohorts = UINT64_MAX;

uint32_t own_member() { return current->program->index - current->program->cluster.cohort->first; }

// What the barriers of its program and cluster have told the current warp of a member. Null outside the cluster.
const ProgramClock *clock_of(uint32_t member) {
  const Clock &clock = current->warp->clock;
  if (member == own_member())
    return &clock;
  uint32_t rank = member - (own_member() - current->program->rank);
  return rank < clock.cluster.programs.size() ? &clock.cluster.programs[rank] : nullptr;
}

// All that the current warp comes after, with its own accesses that are stamped below `stamp`.
CohortClock past(uint32_t stamp) {
  uint32_t members = current->program->cluster.cohort->size, warps = current->program->warps.size();
  CohortClock all{std::vector<uint32_t>(members * warps)};
  for (uint32_t member = 0; member < members; ++member)
    if (const ProgramClock *known = clock_of(member))
      std::copy_n(known->done.begin(), warps, all.done.begin() + member * warps);
  all.done[own_member() * warps + current->warp->index] = stamp;
  all.join(current->warp->clock.cluster.global);
  return all;
}

} // namespace

bool happened_before(uint32_t member, Record access) {
  const Kernel &kernel = current->program->launch.kernel;
  uint32_t warp = access.thread / kernel.lanes, index = member * kernel.warps + warp;
  const ProgramClock *known = clock_of(member);
  const std::vector<uint32_t> &handed = current->warp->clock.cluster.global.done;
  return (known && known->done[warp] > access.stamp) || (index < handed.size() && handed[index] > access.stamp);
}

void Handovers::release(uint64_t address, uint32_t size) {
  // Lanes run one after another, so the others have yet to make accesses that precede the atomic in the kernel.
  // It therefore releases all that the warp does until it next synchronises.
  CohortClock released = past(current->warp->now + 1);
  anywhere_.join(released);
  uint64_t cohort = current->program->cluster.cohort->first;
  for (uint64_t word = address / 4; 4 * word < address + size; ++word) {
    words_[word].join(released);
    if (uint64_t &releaser = current->program->launch.releasers.try_emplace(word, cohort).first->second;
        releaser != cohort)
      releaser = kSeveralCohorts;
  }
}

void Handovers::acquire(uint64_t address, uint32_t size) {
  const auto &releasers = current->program->launch.releasers;
  for (uint64_t word = address / 4; 4 * word < address + size; ++word)
    if (auto releaser = releasers.find(word); releaser != releasers.end()) {
      // Another cohort may be passing on anything that this one has released.
      bool own = releaser->second == current->program->cluster.cohort->first;
      current->warp->clock.cluster.global.join(own ? words_[word] : anywhere_);
    }
}

void Handovers::arrive_at_grid(bool is_last) {
  Warp &warp = *current->warp;
  arrivals_.global.join(past(++warp.now));
  ProgramClock &own = arrivals_.programs[own_member()];
  own.join(warp.clock);
  own.done[warp.index] = warp.now;
  if (is_last)
    completed_ = arrivals_;
}

void Handovers::poll_grid() const {
  Clock &clock = current->warp->clock;
  clock.cluster.global.join(completed_.global);
  clock.ProgramClock::join(completed_.programs[own_member()]);
}

} // namespace emu
