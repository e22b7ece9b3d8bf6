// Who in a cohort has touched each byte of global memory, and whether a new access races with them.
//
// Only a write that changes a byte can race. The warps of one partition never race with each other: Triton
// replicates elements among them, and does not order a load and a store that have different layouts.
#pragma once

#include <unordered_map>

#include "shadow.h"

namespace emu {

class GlobalShadow {
public:
  // Faults if the current thread's access races. A write passes its `data`, and has not yet been made.
  void check(uint32_t site, uint64_t tagged, uint32_t size, Use use, const char *data);

  // An access to one word. The masks have a bit for each of its bytes.
  struct Touch {
    Record record;
    Use use;
    uint16_t member;
    uint8_t bytes, changed;
  };

private:
  static constexpr uint64_t kPageWords = 32;
  // For each byte: the latest plain write that changed it, and each warp's latest access of each kind since.
  std::unordered_map<uint64_t, std::array<std::vector<Touch>, kPageWords>> pages_;
};

} // namespace emu
