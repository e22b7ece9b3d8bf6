// Who last touched each byte of shared memory, and whether a new access is ordered after them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace emu {

constexpr uint32_t kMaxThreads = 1024;
// The copy engines count as one more thread, in a warp of its own.
constexpr uint32_t kEngine = kMaxThreads;
// The stamp of a copy in flight, which no clock ever passes.
constexpr uint32_t kInFlight = UINT32_MAX;

// A vector clock: a warp's accesses stamped below its entry have happened. Warps have 16 lanes or more.
using Clock = std::array<uint32_t, kMaxThreads / 16 + 1>;

inline void join(Clock &into, const Clock &other) {
  for (size_t i = 0; i < into.size(); ++i)
    into[i] = std::max(into[i], other[i]);
}

enum class Use : uint32_t { read, write, atomic_read, atomic_write };

struct Record {
  uint32_t stamp;
  uint32_t thread : 11;
  uint32_t site : 21;
};

struct Access {
  Use use;
  Record record;
  const Clock &clock;
};

class Shadow {
public:
  Shadow(uint32_t bytes, uint32_t lanes);

  // Forgets every access, in constant time, and returns the stamp at which clocks now start.
  uint32_t restart(uint32_t latest);
  // Faults on a race or an uninitialised read. A write passes the bytes before and after it.
  void check(const Access &access, uint32_t offset, uint32_t size, const char *before, const char *after);
  // Turns the latest write into a copy in flight, and such a copy into a finished write.
  void take_off(uint32_t offset, uint32_t size, uint32_t site);
  void land(uint32_t offset, uint32_t size, Record record);

private:
  // The latest access, and an earlier one unordered with it, from another warp if there was one.
  using Pair = std::array<Record, 2>;
  struct Cell {
    Pair writes, atomics, reads;
  };
  template <class T> using Zeroed = std::unique_ptr<T[], decltype(&std::free)>;

  template <class Visit> void each_cell(uint32_t offset, uint32_t size, Visit visit);
  bool ordered(Record earlier, const Access &access) const;
  void exclude(const Pair &pair, Use use, const Access &access, uint32_t offset) const;
  void remember(Pair &pair, const Access &access) const;

  uint32_t count_, warp_shift_, first_stamp_ = 0;
  // A word has one cell until part of it is accessed, and then one a byte.
  Zeroed<Cell> words_, bytes_;
  Zeroed<uint32_t> split_since_;
};

} // namespace emu
