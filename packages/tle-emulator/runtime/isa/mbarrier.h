// NVIDIA's barriers in shared memory, and the checks that their phases cannot be confused.
#pragma once

#include "memory.h"

namespace emu::nvidia {

class Mbarrier {
public:
  Mbarrier(uint32_t offset, uint32_t count, bool strict) : phase_{.offset = offset, .needed = count}, strict_(strict) {}

  // The running program's mbarrier at `offset`, which the current thread accesses under `stamp`.
  static Mbarrier &at(uint32_t site, uint32_t offset, uint32_t stamp = current->warp->now);

  // An arrival of the current thread, which releases the accesses that `clock` has. Returns the phase's number.
  uint32_t arrive(uint32_t site, uint32_t count, const Clock &clock);
  void expect(uint32_t site, uint32_t bytes);
  // Returns the record for what a copy writes, which those who see the phase end are ordered after.
  Record add_copy(uint32_t site);
  void land(uint32_t site, uint32_t bytes);
  // Lets the phase stand for a copy that another mbarrier, or an earlier phase, tracks.
  void cover(uint32_t agent, uint32_t stamp) { arrivals_.learn(agent, stamp); }
  // Whether the latest phase to end has this parity. If so, the current warp acquires it.
  bool test(uint32_t site, uint32_t parity);

private:
  void contribute(uint32_t site, const char *kind);
  void settle(uint32_t site);
  [[noreturn]] void fault(const char *kind, uint32_t site, const Phase &phase, std::optional<Record> other) const;

  Phase phase_, ended_ = {};
  // Only TLE's mbarriers are held to the order of their phases: it is known that each test is a blocking wait.
  bool strict_;
  uint32_t copier_ = kNone;
  // What has preceded the arrivals: all so far, up to the latest completion, and up to the one before.
  Clock arrivals_, latest_, previous_;
  // The latest arrival or copy, and the one that ended the latest phase.
  std::optional<Record> contribution_, ending_;
  // The waits that passed on the latest phase, and that nothing yet orders before the end of this one.
  std::vector<Record> unordered_waits_;
  // The promises of bytes that nothing yet orders before an arrival of this phase.
  std::vector<Record> unordered_promises_;
  // How many completions each warp has seen.
  std::array<uint32_t, kMaxWarps> seen_ = {};
};

// An arrival of the current thread, after which the phase also waits for `bytes` more.
EMU_CALL(uint64_t, mbarrier_arrive)(uint32_t site, uint32_t address, uint32_t count, uint32_t bytes);

} // namespace emu::nvidia
