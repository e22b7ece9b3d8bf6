#include "visitors.h"

#include <cstring>

#include "machine.h"

namespace emu {
namespace {

// A bit for each byte of the word that lies in the range.
uint8_t bytes_of(uint32_t word, uint32_t offset, uint32_t size) {
  uint32_t first = std::max(offset, 4 * word), end = std::min(offset + size, 4 * word + 4);
  return ((1u << (end - first)) - 1) << first % 4;
}

uint32_t warp_of(Record record) { return record.thread / current->program->launch.kernel.lanes; }

bool ordered(const Visit &earlier, const Access &access, uint32_t rank) {
  if (earlier.rank != rank)
    return access.clock.cluster.programs[earlier.rank].done[warp_of(earlier.record)] > earlier.record.stamp;
  return earlier.record.thread == access.record.thread ||
         access.clock.done[warp_of(earlier.record)] > earlier.record.stamp;
}

// Whether whatever races with one of two accesses would, in their order, race with the other too.
bool alike(const Visit &earlier, const Access &access) {
  const std::vector<Bounds> &sites = current->program->launch.kernel.sites;
  const Bounds &one = sites[earlier.record.site], &other = sites[access.record.site];
  return earlier.use == access.use && one.narrow == other.narrow && one.family == other.family;
}

bool supersedes(const Access &access, uint32_t rank, const Visit &earlier) {
  bool second_half = access.use == Use::atomic_write && earlier.use == Use::atomic_read &&
                     earlier.record.site == access.record.site;
  return (access.use == Use::write || second_half || alike(earlier, access)) && ordered(earlier, access, rank);
}

} // namespace

// Calls `action(visit, at, width)` for the bytes that each visit has in common with the range.
template <class Action> void Visitors::each_overlap(uint32_t offset, uint32_t size, Action action) const {
  for (uint32_t word = offset / 4; 4 * word < offset + size && word < words_.size(); ++word)
    for (const Visit &visit : words_[word].visits)
      if (uint32_t common = visit.bytes & bytes_of(word, offset, size))
        action(visit, 4 * word + std::countr_zero(common), std::popcount(common));
}

void Visitors::check(const Access &access, uint32_t rank, uint32_t offset, uint32_t size, const char *before,
                     const char *after) const {
  each_overlap(offset, size, [&](const Visit &earlier, uint32_t at, uint32_t width) {
    if (ordered(earlier, access, rank))
      return;
    bool harmless;
    if (is_atomic(earlier.use) && is_atomic(access.use))
      harmless = earlier.rank == rank ? may_mingle(earlier.record, access.record)
                                      : share_scope(earlier.record, access.record);
    else if (earlier.use == Use::write && access.use == Use::write)
      harmless = !std::memcmp(before + (at - offset), after + (at - offset), width);
    else
      harmless = !is_write(earlier.use) && !is_write(access.use);
    if (!harmless)
      conflict("race", earlier.record, earlier.use, access, at, earlier.rank);
  });
}

void Visitors::remember(const Access &access, uint32_t rank, uint32_t offset, uint32_t size) {
  words_.resize(std::max<size_t>(words_.size(), (offset + size + 3) / 4));
  for (uint32_t index = offset / 4; 4 * index < offset + size; ++index) {
    Word &word = words_[index];
    uint8_t bytes = bytes_of(index, offset, size);
    // Two lanes stand for a whole warp: whichever lane comes next, one of them is another.
    uint32_t lanes = 0;
    std::erase_if(word.visits, [&](const Visit &earlier) {
      if (earlier.bytes & ~bytes)
        return false;
      return supersedes(access, rank, earlier) ||
             (earlier.rank == rank && warp_of(earlier.record) == warp_of(access.record) && alike(earlier, access) &&
              ++lanes > 1);
    });
    word.visits.push_back({access.record, rank, access.use, bytes});
    word.written |= is_write(access.use) ? bytes : 0;
  }
}

void Visitors::overwrite(const Access &access, uint32_t rank, uint32_t offset, uint32_t size) {
  for (uint32_t word = offset / 4; 4 * word < offset + size && word < words_.size(); ++word)
    std::erase_if(words_[word].visits, [&](const Visit &earlier) {
      return !(earlier.bytes & ~bytes_of(word, offset, size)) && ordered(earlier, access, rank);
    });
}

void Visitors::require_fenced(const Access &access, uint32_t offset, uint32_t size) const {
  each_overlap(offset, size, [&](const Visit &visit, uint32_t at, uint32_t) {
    if (is_write(visit.use) &&
        access.clock.cluster.programs[visit.rank].fenced[warp_of(visit.record)] <= visit.record.stamp)
      conflict("unfenced", visit.record, visit.use, access, at, visit.rank);
  });
}

bool Visitors::wrote(uint32_t offset, uint32_t size) const {
  for (uint32_t word = offset / 4; 4 * word < offset + size; ++word)
    if (word >= words_.size() || bytes_of(word, offset, size) & ~words_[word].written)
      return false;
  return true;
}

} // namespace emu
