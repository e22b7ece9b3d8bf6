#include "banks.h"

#include <algorithm>
#include <bit>

namespace emu {

constexpr uint32_t kBanks = 32, kBankBytes = 4, kWidestAccess = 16;

void Banks::note(uint32_t index, uint32_t lane, uint32_t offset, uint32_t size) {
  Site &site = sites_[index];
  if (site.turn != turn_) {
    site.turn = turn_;
    site.next = 0;
  }
  if (site.next == site.used) {
    if (site.used++ == 0)
      touched_.push_back(index);
    if (site.used > site.requests.size())
      site.requests.emplace_back();
    site.requests[site.next].lanes = 0;
  }
  Request &request = site.requests[site.next++];
  if (size) {
    request.lanes |= uint64_t{1} << lane;
    request.size = size;
    request.offsets[lane] = offset;
  }
}

// One pass serves 128 bytes' worth of neighbouring lanes, and one word in each bank.
uint32_t Banks::conflicts(const Request &request) {
  uint32_t width = std::clamp(std::bit_ceil(request.size), kBankBytes, kWidestAccess);
  uint32_t group = kBanks * kBankBytes / width, extra = 0;
  for (uint32_t first = 0; first < 64 && request.lanes >> first; first += group) {
    uint32_t seen[kBanks][kBanks];
    uint8_t depth[kBanks] = {}, passes = 1;
    for (uint64_t lanes = request.lanes >> first & ((uint64_t{1} << group) - 1); lanes; lanes &= lanes - 1) {
      uint32_t unit = request.offsets[first + std::countr_zero(lanes)] >> std::countr_zero(width);
      uint32_t bank = unit & (group - 1), *end = seen[bank] + depth[bank];
      if (std::find(seen[bank], end, unit) == end) {
        *end = unit;
        passes = std::max(passes, ++depth[bank]);
      }
    }
    extra += passes - 1;
  }
  return extra;
}

void Banks::flush(std::vector<Counts> &counts) {
  for (uint32_t index : touched_) {
    Site &site = sites_[index];
    for (uint32_t i = 0; i < site.used; ++i)
      if (site.requests[i].lanes) {
        ++counts[index].requests;
        counts[index].conflicts += conflicts(site.requests[i]);
      }
    site.used = 0;
  }
  touched_.clear();
}

} // namespace emu
