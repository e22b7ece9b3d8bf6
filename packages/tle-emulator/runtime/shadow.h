// Who last touched each byte of shared memory, and whether a new access is ordered after them.
#pragma once

#include <cstdlib>
#include <memory>
#include <optional>

#include "clock.h"

namespace emu {

enum class Use : uint32_t { read, write, atomic_read, atomic_write };

constexpr bool is_atomic(Use use) { return use == Use::atomic_read || use == Use::atomic_write; }
constexpr bool is_write(Use use) { return use == Use::write || use == Use::atomic_write; }

struct Access {
  Use use;
  Record record;
  const Clock &clock;
  // The program whose memory it is, unless that is the current one.
  std::optional<uint64_t> owner = {};
};

// Whether two atomics may run unordered: those of one program, and those of two.
bool may_mingle(Record first, Record second);
bool share_scope(Record first, Record second);
// Faults on an access of the current program. `rank` is that of the earlier one's program, if it is another.
[[noreturn]] void conflict(const char *kind, Record earlier, Use use, const Access &access, uint32_t offset,
                           uint32_t rank = kNone);

class Visitors;

class Shadow {
public:
  Shadow(uint32_t bytes, uint32_t lanes, uint32_t warps);
  Shadow &operator=(Shadow &&);
  ~Shadow();

  // Forgets every access, in constant time, and returns the stamp at which clocks now start.
  uint32_t restart(uint32_t latest);
  // Faults on a race or an uninitialised read. A write passes the bytes before and after it.
  void check(const Access &access, uint32_t offset, uint32_t size, const char *before, const char *after);
  // The same for an access by another program of the cluster to this memory, whose program has the rank `owner`.
  void check_visit(const Access &access, uint32_t owner, uint32_t offset, uint32_t size, const char *before,
                   const char *after);
  // Notes a visit that cannot race with what the owner has done so far.
  void remember_visit(const Access &access, uint32_t offset, uint32_t size);
  // Faults on a write that no proxy fence has made visible to this access of an engine.
  void require_fenced(const Access &access, uint32_t offset, uint32_t size);
  // Gives the latest write to a copy, and a copy in flight the record of its end.
  void take_off(uint32_t offset, uint32_t size, Record record);
  void land(uint32_t offset, uint32_t size, Record record);

private:
  // The latest access, and an earlier one unordered with it, from another warp if there was one.
  using Pair = std::array<Record, 2>;
  struct Cell {
    Pair writes, atomics, reads;
    // A bit for each warp whose read has left `reads` for `spilled_`.
    uint64_t spilled;
  };
  template <class T> using Zeroed = std::unique_ptr<T[], decltype(&std::free)>;

  template <class Visit> void each_cell(uint32_t offset, uint32_t size, Visit visit);
  uint32_t agent(Record record) const;
  bool ordered(Record earlier, const Access &access) const;
  void require_value(const Cell &cell, const Access &access, uint32_t offset, uint32_t width) const;
  void hold_early_read(const Access &access, uint32_t offset, uint32_t width) const;
  void exclude(Record earlier, Use use, const Access &access, uint32_t offset) const;
  void exclude(const Pair &pair, Use use, const Access &access, uint32_t offset) const;
  void exclude_reads(const Cell &cell, const Access &access, uint32_t offset) const;
  void remember(Pair &pair, const Access &access) const;
  void remember_read(Cell &cell, const Access &access);
  Record &spilled(const Cell &cell, uint32_t warp) const;

  uint32_t count_, warp_shift_, warps_, first_stamp_ = 0;
  // A word has one cell until part of it is accessed, and then one a byte. The words' cells come first.
  Zeroed<Cell> cells_;
  Zeroed<uint32_t> split_since_;
  // A read for each cell and each warp, and one for the tensor core. A write must follow all its readers, and
  // partitions release a buffer one by one.
  Zeroed<Record> spilled_{nullptr, std::free};
  // Null until another program comes here.
  std::unique_ptr<Visitors> visitors_;
};

} // namespace emu
