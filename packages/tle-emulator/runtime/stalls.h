// Says where each warp waits when a launch can go no further.
#pragma once

#include <list>

#include "machine.h"

namespace emu {

// Blames a thread of the cluster that is still running.
[[noreturn]] void stuck(Cluster &cluster, const char *kind);
// The same, when all the resident clusters wait for global memory to change.
[[noreturn]] void stuck(std::list<Cluster> &resident, const char *kind);
// No warp can run, so every live one waits at a barrier that the others will not reach.
[[noreturn]] void blocked(Cluster &cluster);

} // namespace emu
