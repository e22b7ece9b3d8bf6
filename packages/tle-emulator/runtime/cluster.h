// What the programs of a cluster do together: reach each other's shared memory, and meet at `barrier.cluster`.
#pragma once

#include "machine.h"

namespace emu {

// A `shared::cluster` address, as a program and an address in that program's own terms.
struct Place {
  Program &owner;
  uint32_t address;
};

// Faults on a rank outside the cluster.
Place locate_in_cluster(uint32_t site, uint32_t address, Use use);

// The current thread's access to another program. Faults unless that is sure to have started.
void require_started(Program &owner, const Sighting &sighting);
// Notes an access that must happen before `owner` ends.
void require_alive(Program &owner, const Sighting &sighting);
// Once all have ended: faults on an access that nothing orders before the end of the program that it went to.
void check_lifetimes(Cluster &cluster);

// Ends the phase of the cluster's barrier, if every thread that has not exited has arrived.
void settle_barrier(Cluster &cluster);

} // namespace emu
