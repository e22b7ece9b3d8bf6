// NVIDIA's barriers in shared memory, and the checks that their phases cannot be confused.
#pragma once

#include "memory.h"

namespace emu::nvidia {

class Mbarrier {
public:
  Mbarrier(uint32_t offset, uint32_t count, bool strict, Record init)
      : phase_{.offset = offset, .needed = count}, strict_(strict), init_(init) {}

  // The running program's mbarrier at `offset`, which the current thread accesses under `stamp`.
  static Mbarrier &at(uint32_t site, uint32_t offset, uint32_t stamp = current->warp->now);
  // The same for another program's.
  static Mbarrier &of(Program &owner, uint32_t site, uint32_t offset, uint32_t stamp);

  // An arrival of the current thread, which releases the accesses that `clock` has. Returns the phase's number.
  uint32_t arrive(uint32_t site, uint32_t count, const Clock &clock);
  // The same from another program, at an mbarrier of `owner`.
  void arrive_from_afar(Program &owner, Record record, uint32_t count, const ClusterClock &clock);
  // For `fence.mbarrier_init`, after which even a relaxed arrival at the cluster's barrier releases the `init`.
  void publish();
  void expect(uint32_t site, uint32_t bytes);
  // Returns the record for what a copy writes, which those who see the phase end are ordered after.
  Record add_copy(uint32_t site);
  void land(uint32_t site, uint32_t bytes);
  // Lets the phase stand for a copy that another mbarrier, or an earlier phase, tracks.
  void cover(uint32_t agent, uint32_t stamp) { arrivals_.learn(agent, stamp); }
  // Whether the latest phase to end has this parity. If so, the current warp acquires it, but what other
  // programs have released only if its scope is `wide` enough to hold them.
  bool test(uint32_t site, uint32_t parity, bool wide);

private:
  bool needs_check() const;
  bool pairs_with_exit(const Program &owner, uint32_t site);
  void count_arrival(uint32_t site, uint32_t count);
  void contribute(uint32_t site, const char *kind);
  void settle(uint32_t site);
  [[noreturn]] void fault(const char *kind, uint32_t site, const Phase &phase, std::optional<Record> other) const;

  Phase phase_, ended_ = {};
  // Only TLE's mbarriers are held to the order of their phases: it is known that each test is a blocking wait.
  bool strict_;
  Record init_;
  // The number of phases of the cluster's barrier after which every thread knows of the `init`.
  uint32_t published_ = kNone;
  uint32_t copier_ = kNone;
  // What has preceded the arrivals: all so far, up to the latest completion, and up to the one before.
  Clock arrivals_, latest_, previous_;
  // The first two of those for other programs' arrivals.
  ClusterClock remote_arrivals_, remote_latest_;
  // At a mesh's cell: how often each rank has arrived, the most that any has from the user's barriers, and the
  // count at which one first came from the barrier before its return.
  std::array<uint32_t, kMaxCluster> rounds_ = {};
  uint32_t user_round_ = 0, exit_round_ = kNone;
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
