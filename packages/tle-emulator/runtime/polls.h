// Finds a wait for another program's write by a load that may be cached.
//
// The emulated memory has no caches, so such a wait always ends here. `_llvm/polls.py` finds the loads that
// decide whether a loop ends. This adds what only a run can tell: that another program writes what they read.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>

namespace emu {

struct Program;

// What a site's load has to do with waiting, as in `_llvm/polls.py`.
enum class Poll : uint32_t {
  none,
  // Its loop may also end by other means, so the load is a poll only while the program is seen to wait.
  possible,
  certain,
};

// Which program last changed each byte of global memory.
class Writers {
public:
  struct Writer {
    uint32_t program = 0, site = 0; // no program has the number zero
  };

  Writer &operator[](uint64_t address) { return pages[address / kPage][address % kPage]; }
  Writer find(uint64_t address) const {
    auto page = pages.find(address / kPage);
    return page == pages.end() ? Writer{} : page->second[address % kPage];
  }

  // Off until a poll could need it, because it takes eight bytes for each that is written.
  bool recording = false;

private:
  static constexpr uint64_t kPage = 64;
  std::unordered_map<uint64_t, std::array<Writer, kPage>> pages;
};

// What a program's polls have read, and its cache may still hold: by site and tagged address.
struct Polled {
  uint32_t thread;
  std::string bytes;
};
using CachedLines = std::map<std::pair<uint32_t, uint64_t>, Polled>;

// These two are called before the current thread's access to global memory.
void check_poll(uint32_t site, uint64_t tagged, uint64_t size);
void record_write(uint32_t site, const char *target, const void *data, uint32_t size);

// For a program that can never go on: faults if that is because it does not repeat a poll.
void blame_hoisted_poll(Program &program);

} // namespace emu
