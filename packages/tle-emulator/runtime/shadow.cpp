#include "shadow.h"

#include <bit>
#include <cstring>

#include "machine.h"

namespace emu {

template <class T> static auto zeroed(size_t count) {
  std::unique_ptr<T[], decltype(&std::free)> memory(static_cast<T *>(std::calloc(count, sizeof(T))), std::free);
  if (!memory)
    throw std::bad_alloc();
  return memory;
}

static bool may_mingle(uint32_t first, uint32_t second) {
  const std::vector<Bounds> &sites = current->program->launch.kernel.sites;
  return !sites[first].family || !sites[second].family || sites[first].family == sites[second].family;
}

Shadow::Shadow(uint32_t bytes, uint32_t lanes)
    : count_(bytes / 4 + 1), warp_shift_(std::countr_zero(lanes)), words_(zeroed<Cell>(count_)),
      bytes_(zeroed<Cell>(4 * count_)), split_since_(zeroed<uint32_t>(count_)) {}

uint32_t Shadow::restart(uint32_t latest) {
  if (latest > kInFlight / 2) {
    *this = Shadow(4 * count_ - 1, 1u << warp_shift_);
    latest = 0;
  }
  return first_stamp_ = latest + 1;
}

template <class Visit> inline void Shadow::each_cell(uint32_t offset, uint32_t size, Visit visit) {
  for (uint32_t at = offset, end = offset + size; at < end;) {
    uint32_t word = at / 4;
    if (split_since_[word] != first_stamp_) {
      if (at % 4 == 0 && end - at >= 4) {
        visit(words_[word], at, 4);
        at += 4;
        continue;
      }
      std::fill_n(&bytes_[4 * word], 4, words_[word]);
      split_since_[word] = first_stamp_;
    }
    visit(bytes_[at], at, 1);
    ++at;
  }
}

inline bool Shadow::ordered(Record earlier, const Access &access) const {
  return access.clock[earlier.thread >> warp_shift_] > earlier.stamp || earlier.thread == access.record.thread;
}

inline void Shadow::exclude(const Pair &pair, Use use, const Access &access, uint32_t offset) const {
  for (Record earlier : pair)
    if (!ordered(earlier, access)) [[unlikely]]
      fail({.kind = "race",
            .site = access.record.site,
            .thread = access.record.thread,
            .use = access.use,
            .address = offset,
            .other_site = earlier.site,
            .other_thread = earlier.thread,
            .other_use = use});
}

inline void Shadow::remember(Pair &pair, const Access &access) const {
  bool other_warp = pair[0].thread >> warp_shift_ != access.record.thread >> warp_shift_;
  if (!ordered(pair[0], access) && (other_warp || ordered(pair[1], access)))
    pair[1] = pair[0];
  pair[0] = access.record;
}

void Shadow::check(const Access &access, uint32_t offset, uint32_t size, const char *before, const char *after) {
  auto require_value = [&](const Cell &cell, uint32_t at) {
    if (cell.writes[0].stamp < first_stamp_ && cell.atomics[0].stamp < first_stamp_) [[unlikely]]
      if (std::optional<Fault> &held = current->program->early_read; !held)
        held = {.kind = "uninitialised",
                .site = access.record.site,
                .thread = access.record.thread,
                .use = access.use,
                .address = at};
  };
  switch (access.use) {
  case Use::read:
    return each_cell(offset, size, [&](Cell &cell, uint32_t at, uint32_t) {
      require_value(cell, at);
      exclude(cell.writes, Use::write, access, at);
      exclude(cell.atomics, Use::atomic_write, access, at);
      remember(cell.reads, access);
    });
  case Use::write:
    return each_cell(offset, size, [&](Cell &cell, uint32_t at, uint32_t width) {
      // Threads that hold copies of one element all store it, and their order cannot matter.
      if (!ordered(cell.writes[0], access) || !ordered(cell.writes[1], access))
        if (std::memcmp(before + (at - offset), after + (at - offset), width))
          exclude(cell.writes, Use::write, access, at);
      exclude(cell.atomics, Use::atomic_write, access, at);
      exclude(cell.reads, Use::read, access, at);
      remember(cell.writes, access);
    });
  case Use::atomic_read:
  case Use::atomic_write:
    return each_cell(offset, size, [&](Cell &cell, uint32_t at, uint32_t) {
      if (access.use == Use::atomic_read)
        require_value(cell, at);
      else
        exclude(cell.reads, Use::read, access, at);
      for (Record earlier : cell.atomics)
        if (!may_mingle(earlier.site, access.record.site))
          exclude({earlier, earlier}, Use::atomic_write, access, at);
      exclude(cell.writes, Use::write, access, at);
      remember(cell.atomics, access);
    });
  }
}

void Shadow::take_off(uint32_t offset, uint32_t size, uint32_t site) {
  each_cell(offset, size, [&](Cell &cell, uint32_t, uint32_t) { cell.writes[0] = {kInFlight, kEngine, site}; });
}

void Shadow::land(uint32_t offset, uint32_t size, Record record) {
  each_cell(offset, size, [&](Cell &cell, uint32_t, uint32_t) {
    for (Record &write : cell.writes)
      if (write.stamp == kInFlight)
        write = record;
  });
}

} // namespace emu
