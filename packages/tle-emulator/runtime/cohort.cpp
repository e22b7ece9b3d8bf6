#include "cohort.h"

#include <cstring>

#include "machine.h"

namespace emu {
namespace {

bool is_grid_counter(const Launch &launch, uint64_t address) {
  return address == reinterpret_cast<uint64_t>(&launch.grid_workspace[1]);
}

// The last arrival at the grid's barrier flips the top bit of its counter.
bool completes_grid(const Launch &launch, const void *data) {
  uint32_t counter;
  std::memcpy(&counter, data, sizeof counter);
  return (counter ^ launch.grid_workspace[1]) >> 31;
}

} // namespace

void Cohort::read(uint32_t site, uint64_t tagged, uint32_t size, Use use) {
  const Launch &launch = current->program->launch;
  const Bounds &bounds = launch.kernel.sites[site];
  if (bounds.meeting == Meeting::grid)
    handovers.poll_grid();
  else if (bounds.acquires)
    handovers.acquire(untagged(tagged), size);
  else if (use == Use::read && !launch.kernel.has_fence)
    shadow.check(site, tagged, size, use, nullptr);
}

void Cohort::write(uint32_t site, uint64_t tagged, uint32_t size, Use use, const void *data) {
  const Launch &launch = current->program->launch;
  if (is_grid_counter(launch, tagged))
    return handovers.arrive_at_grid(completes_grid(launch, data));
  if (!launch.kernel.has_fence)
    shadow.check(site, tagged, size, use, static_cast<const char *>(data));
  if (launch.kernel.sites[site].releases)
    handovers.release(untagged(tagged), size);
}

} // namespace emu
