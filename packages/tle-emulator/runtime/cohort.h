// The programs whose accesses to global memory are checked against each other: a cluster, or a cooperative grid.
// Only the launch of a kernel with a mesh has cohorts.
#pragma once

#include "global_shadow.h"
#include "handovers.h"

namespace emu {

struct Cohort {
  // The `index` of its first program. A program's *member* number counts from there.
  uint64_t first;
  uint32_t size;
  GlobalShadow shadow = {};
  Handovers handovers{size};

  // These come before the current thread's access, whose bounds have been checked. An atomic makes both.
  void read(uint32_t site, uint64_t tagged, uint32_t size, Use use = Use::read);
  void write(uint32_t site, uint64_t tagged, uint32_t size, Use use, const void *data);
};

} // namespace emu
