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

// TLE orders atomics only among the warps of one partition.
bool may_mingle(Record first, Record second) {
  const Kernel &kernel = current->program->launch.kernel;
  uint32_t one = kernel.sites[first.site].family, other = kernel.sites[second.site].family;
  return !one || !other || one == other ||
         (!kernel.partitions.empty() &&
          kernel.partitions[first.thread / kernel.lanes] != kernel.partitions[second.thread / kernel.lanes]);
}

bool share_scope(Record first, Record second) {
  const std::vector<Bounds> &sites = current->program->launch.kernel.sites;
  return !sites[first.site].narrow && !sites[second.site].narrow;
}

[[gnu::cold]] void conflict(const char *kind, Record earlier, Use use, const Access &access, uint32_t offset,
                            uint32_t rank) {
  const Program &program = *current->program;
  fail({.kind = kind,
        .site = access.record.site,
        .thread = access.record.thread,
        .use = access.use,
        .address = offset,
        .other_site = earlier.site,
        .other_thread = earlier.thread,
        .other_use = use,
        .owner = access.owner,
        .other_program = rank == kNone ? program.index : program.cluster.programs[rank].index,
        .stamp = access.record.stamp,
        .other_stamp = earlier.stamp});
}

Shadow::Shadow(uint32_t bytes, uint32_t lanes, uint32_t warps)
    : count_(bytes / 4 + 1), warp_shift_(std::countr_zero(lanes)), warps_(warps), cells_(zeroed<Cell>(5 * count_)),
      split_since_(zeroed<uint32_t>(count_)) {}

Shadow &Shadow::operator=(Shadow &&) = default;
Shadow::~Shadow() = default;

inline Record &Shadow::spilled(const Cell &cell, uint32_t warp) const {
  return spilled_[size_t{5} * count_ * warp + (&cell - cells_.get())];
}

uint32_t Shadow::restart(uint32_t latest) {
  if (latest > kInFlight / 2) {
    *this = Shadow(4 * count_ - 1, 1u << warp_shift_, warps_);
    latest = 0;
  }
  visitors_.reset();
  return first_stamp_ = latest + 1;
}

template <class Visit> inline void Shadow::each_cell(uint32_t offset, uint32_t size, Visit visit) {
  for (uint32_t at = offset, end = offset + size; at < end;) {
    uint32_t word = at / 4;
    if (split_since_[word] != first_stamp_) {
      if (at % 4 == 0 && end - at >= 4) {
        visit(cells_[word], at, 4);
        at += 4;
        continue;
      }
      for (Cell &byte : std::span(&cells_[count_ + 4 * word], 4)) {
        byte = cells_[word];
        each_lane(byte.spilled, [&](uint32_t warp) { spilled(byte, warp) = spilled(cells_[word], warp); });
      }
      split_since_[word] = first_stamp_;
    }
    visit(cells_[count_ + at], at, 1);
    ++at;
  }
}

inline uint32_t Shadow::agent(Record record) const {
  return record.thread < kMaxThreads ? record.thread >> warp_shift_ : engine_agent(record.thread);
}

inline bool Shadow::ordered(Record earlier, const Access &access) const {
  return access.clock.done[agent(earlier)] > earlier.stamp ||
         (earlier.thread == access.record.thread && earlier.stamp != kInFlight);
}

inline void Shadow::require_value(const Cell &cell, const Access &access, uint32_t offset, uint32_t width) const {
  if (cell.writes[0].stamp < first_stamp_ && cell.atomics[0].stamp < first_stamp_) [[unlikely]]
    hold_early_read(access, offset, width);
}

[[gnu::cold, gnu::noinline]] void Shadow::hold_early_read(const Access &access, uint32_t offset, uint32_t width) const {
  Program &program = *current->program;
  if (program.cluster.early_read || (visitors_ && visitors_->wrote(offset, width)))
    return;
  if (access.use == Use::read && !program.launch.kernel.sites[access.record.site].needs_value)
    return;
  program.cluster.early_reader = &program;
  program.cluster.early_read = {.kind = "uninitialised",
                                .site = access.record.site,
                                .thread = access.record.thread,
                                .use = access.use,
                                .address = offset,
                                .owner = access.owner,
                                .stamp = access.record.stamp};
}

inline void Shadow::exclude(Record earlier, Use use, const Access &access, uint32_t offset) const {
  if (!ordered(earlier, access)) [[unlikely]]
    conflict("race", earlier, use, access, offset);
}

inline void Shadow::exclude(const Pair &pair, Use use, const Access &access, uint32_t offset) const {
  for (Record earlier : pair)
    exclude(earlier, use, access, offset);
}

inline void Shadow::exclude_reads(const Cell &cell, const Access &access, uint32_t offset) const {
  exclude(cell.reads, Use::read, access, offset);
  each_lane(cell.spilled, [&](uint32_t warp) { exclude(spilled(cell, warp), Use::read, access, offset); });
}

inline void Shadow::remember(Pair &pair, const Access &access) const {
  if (!ordered(pair[0], access) && (agent(pair[0]) != agent(access.record) || ordered(pair[1], access)))
    pair[1] = pair[0];
  pair[0] = access.record;
}

inline void Shadow::remember_read(Cell &cell, const Access &access) {
  auto [latest, oldest] = cell.reads;
  if (agent(latest) != agent(access.record) && !ordered(oldest, access) && !ordered(latest, access)) {
    if (!spilled_)
      spilled_ = zeroed<Record>(size_t{5} * count_ * (warps_ + 1));
    uint32_t warp = std::min(agent(oldest), warps_);
    spilled(cell, warp) = oldest;
    cell.spilled |= uint64_t{1} << warp;
  }
  remember(cell.reads, access);
}

void Shadow::check(const Access &access, uint32_t offset, uint32_t size, const char *before, const char *after) {
  if (visitors_) [[unlikely]] {
    visitors_->check(access, current->program->rank, offset, size, before, after);
    if (access.use == Use::write)
      visitors_->overwrite(access, current->program->rank, offset, size);
  }
  switch (access.use) {
  case Use::read:
    return each_cell(offset, size, [&](Cell &cell, uint32_t at, uint32_t width) {
      require_value(cell, access, at, width);
      exclude(cell.writes, Use::write, access, at);
      exclude(cell.atomics, Use::atomic_write, access, at);
      remember_read(cell, access);
    });
  case Use::write:
    return each_cell(offset, size, [&](Cell &cell, uint32_t at, uint32_t width) {
      // Threads that hold copies of one element all store it, and their order cannot matter.
      if (!ordered(cell.writes[0], access) || !ordered(cell.writes[1], access))
        if (std::memcmp(before + (at - offset), after + (at - offset), width))
          exclude(cell.writes, Use::write, access, at);
      exclude(cell.atomics, Use::atomic_write, access, at);
      exclude_reads(cell, access, at);
      remember(cell.writes, access);
      // What follows this write follows those too.
      cell.atomics = {};
      cell.spilled = 0;
    });
  case Use::atomic_read:
  case Use::atomic_write:
    return each_cell(offset, size, [&](Cell &cell, uint32_t at, uint32_t width) {
      if (access.use == Use::atomic_read)
        require_value(cell, access, at, width);
      else
        exclude_reads(cell, access, at);
      for (Record earlier : cell.atomics)
        if (!may_mingle(earlier, access.record))
          exclude(earlier, Use::atomic_write, access, at);
      exclude(cell.writes, Use::write, access, at);
      remember(cell.atomics, access);
    });
  }
}

void Shadow::check_visit(const Access &access, uint32_t owner, uint32_t offset, uint32_t size, const char *before,
                         const char *after) {
  const ProgramClock &known = access.clock.cluster.programs[owner];
  each_cell(offset, size, [&](Cell &cell, uint32_t at, uint32_t width) {
    auto exclude_own = [&](Record earlier, Use use) {
      if (known.done[agent(earlier)] <= earlier.stamp)
        conflict("race", earlier, use, access, at, owner);
    };
    if (!is_write(access.use))
      require_value(cell, access, at, width);
    if (access.use != Use::write || std::memcmp(before + (at - offset), after + (at - offset), width))
      for (Record earlier : cell.writes)
        exclude_own(earlier, Use::write);
    for (Record earlier : cell.atomics)
      if (!is_atomic(access.use) || !share_scope(earlier, access.record))
        exclude_own(earlier, Use::atomic_write);
    if (is_write(access.use)) {
      for (Record earlier : cell.reads)
        exclude_own(earlier, Use::read);
      each_lane(cell.spilled, [&](uint32_t warp) { exclude_own(spilled(cell, warp), Use::read); });
    }
  });
  if (visitors_)
    visitors_->check(access, current->program->rank, offset, size, before, after);
  remember_visit(access, offset, size);
}

void Shadow::remember_visit(const Access &access, uint32_t offset, uint32_t size) {
  if (!visitors_)
    visitors_ = std::make_unique<Visitors>();
  visitors_->remember(access, current->program->rank, offset, size);
}

void Shadow::require_fenced(const Access &access, uint32_t offset, uint32_t size) {
  if (visitors_)
    visitors_->require_fenced(access, offset, size);
  const std::vector<Bounds> &sites = current->program->launch.kernel.sites;
  auto require = [&](Record write, Use use, uint32_t at) {
    if (access.clock.fenced[agent(write)] <= write.stamp && sites[write.site].needs_fence) [[unlikely]]
      conflict("unfenced", write, use, access, at);
  };
  each_cell(offset, size, [&](Cell &cell, uint32_t at, uint32_t) {
    require(cell.writes[0], Use::write, at);
    if (access.use == Use::read)
      require(cell.atomics[0], Use::atomic_write, at);
  });
}

void Shadow::take_off(uint32_t offset, uint32_t size, Record record) {
  each_cell(offset, size, [&](Cell &cell, uint32_t, uint32_t) { cell.writes[0] = record; });
}

void Shadow::land(uint32_t offset, uint32_t size, Record record) {
  each_cell(offset, size, [&](Cell &cell, uint32_t, uint32_t) {
    for (Record &write : cell.writes)
      if (write.stamp == kInFlight)
        write = record;
  });
}

} // namespace emu
