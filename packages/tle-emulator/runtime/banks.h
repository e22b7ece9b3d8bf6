// Regroups the shared accesses of lanes, which run one after another, into warp-wide requests.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace emu {

struct Counts {
  uint64_t requests = 0, conflicts = 0, barriers = 0;
};

class Banks {
public:
  explicit Banks(size_t sites) : sites_(sites) {}

  void next_lane() { ++turn_; }
  // A size of zero keeps the place of an access that its predicate switched off.
  void note(uint32_t site, uint32_t lane, uint32_t offset, uint32_t size);
  // Call once every ready lane of a warp has had its turn.
  void flush(std::vector<Counts> &counts);

private:
  struct Request {
    uint64_t lanes;
    uint32_t size, offsets[64];
  };
  struct Site {
    uint64_t turn = 0;
    uint32_t next = 0, used = 0;
    std::vector<Request> requests;
  };
  static uint32_t conflicts(const Request &request);

  uint64_t turn_ = 1;
  std::vector<Site> sites_;
  std::vector<uint32_t> touched_;
};

} // namespace emu
