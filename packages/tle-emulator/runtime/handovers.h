// The happens-before order that global memory carries: the grid's barrier, and atomics that release and acquire.
#pragma once

#include <unordered_map>

#include "clock.h"

namespace emu {

// Whether the current warp comes after an access by a member of its cohort.
bool happened_before(uint32_t member, Record access);

class Handovers {
public:
  explicit Handovers(uint32_t members) : arrivals_{{}, std::vector<ProgramClock>(members)}, completed_(arrivals_) {}

  // These order only global memory, since TLE does not promise that atomics order its buffers.
  void release(uint64_t address, uint32_t size);
  void acquire(uint64_t address, uint32_t size);

  // The grid's barrier also orders the shared memory of partitions that meet in it.
  void arrive_at_grid(bool is_last);
  void poll_grid() const;

private:
  struct Arrivals {
    CohortClock global;
    std::vector<ProgramClock> programs;
  };

  // What has been released: at each word, and at any.
  std::unordered_map<uint64_t, CohortClock> words_;
  CohortClock anywhere_;
  // What has preceded the arrivals at the grid's barrier: all so far, and up to its latest completion.
  Arrivals arrivals_, completed_;
};

} // namespace emu
