#include "global_shadow.h"

#include "cohort.h"
#include "machine.h"

namespace emu {
namespace {

using Touch = GlobalShadow::Touch;

uint32_t warp_of(const Touch &touch) { return touch.record.thread / current->program->launch.kernel.lanes; }

bool same_partition(const Touch &one, const Touch &other) {
  const std::vector<uint64_t> &companions = current->program->launch.kernel.companions;
  return one.member == other.member && (companions.empty() || companions[warp_of(one)] >> warp_of(other) & 1);
}

bool ordered(const Touch &earlier, const Touch &access) {
  return same_partition(earlier, access) || happened_before(earlier.member, earlier.record);
}

// The bytes that two accesses would race on if nothing ordered them.
uint8_t contested(const Touch &earlier, const Touch &access, uint8_t settled) {
  if (access.use == Use::read)
    return access.bytes & earlier.changed & ~(earlier.use == Use::write ? settled : 0);
  return is_atomic(earlier.use) && is_atomic(access.use) ? 0 : earlier.bytes & access.changed;
}

void require_order(const std::vector<Touch> &touches, const Touch &access, uint64_t tagged_word) {
  // Where several have written the same value, it is enough for a read to follow one of them.
  uint8_t settled = 0;
  if (access.use == Use::read)
    for (const Touch &earlier : touches)
      if (earlier.use == Use::write && ordered(earlier, access))
        settled |= earlier.bytes;
  for (const Touch &earlier : touches)
    if (uint8_t bytes = contested(earlier, access, settled); bytes && !ordered(earlier, access)) [[unlikely]]
      fail({.kind = "global_race",
            .site = access.record.site,
            .use = access.use,
            .address = tagged_word + std::countr_zero(bytes),
            .other_site = earlier.record.site,
            .other_thread = earlier.record.thread,
            .other_use = earlier.use,
            .other_program = current->program->cluster.cohort->first + earlier.member});
}

// Whether two warps load copies of one element. Often only the first one's is used, so it stands for them all.
bool are_replicas(const Touch &earlier, const Touch &access) {
  return earlier.use == Use::read && access.use == Use::read && earlier.record.site == access.record.site &&
         earlier.bytes == access.bytes && warp_of(earlier) != warp_of(access) && same_partition(earlier, access) &&
         !happened_before(earlier.member, earlier.record);
}

void remember(std::vector<Touch> &touches, Touch access) {
  for (Touch &earlier : touches) {
    uint8_t replaced = access.use == Use::write ? access.changed : 0;
    if (earlier.member == access.member && earlier.use == access.use && warp_of(earlier) == warp_of(access))
      replaced |= access.bytes & ~(access.use == Use::write ? earlier.changed : 0);
    else if (are_replicas(earlier, access))
      (warp_of(earlier) < warp_of(access) ? access : earlier).bytes = 0;
    earlier.bytes &= ~replaced;
    earlier.changed &= ~replaced;
  }
  touches.push_back(access);
  std::erase_if(touches, [](const Touch &touch) { return !touch.bytes; });
}

} // namespace

void GlobalShadow::check(uint32_t site, uint64_t tagged, uint32_t size, Use use, const char *data) {
  const Program &program = *current->program;
  uint64_t start = untagged(tagged), end = start + size;
  Record record{current->latest_stamp = current->warp->now, current->id, site};
  for (uint64_t word = start / 4; 4 * word < end; ++word) {
    Touch access{record, use, uint16_t(program.index - program.cluster.cohort->first), 0, 0};
    for (uint64_t at = std::max(start, 4 * word); at < std::min(end, 4 * word + 4); ++at) {
      access.bytes |= 1 << at % 4;
      access.changed |= (data && data[at - start] != *reinterpret_cast<const char *>(at)) << at % 4;
    }
    // An atomic that changes nothing is how a kernel polls.
    if (is_atomic(use) && !(access.bytes = access.changed))
      continue;
    std::vector<Touch> &touches = pages_[word / kPageWords][word % kPageWords];
    require_order(touches, access, tagged - start + 4 * word);
    remember(touches, access);
  }
}

} // namespace emu
