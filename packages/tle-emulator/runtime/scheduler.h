// What the scheduler of a program's threads offers to that of a launch's programs.
#pragma once

#include "machine.h"

namespace emu {

inline Thread &first(Warp &warp, uint64_t lanes) { return warp.threads[std::countr_zero(lanes)]; }

// Where each thread's stack starts.
void thread_main();
// Runs a warp until it reaches a barrier, ends or pauses. Returns whether it could run at all.
bool advance(Program &program, Warp &warp);

[[noreturn]] void diverge(const Thread &waiting, const Thread &absent);
// Faults on the read of uninitialised memory that has been held back, if there is one.
void report_early_read(Cluster &cluster);

} // namespace emu
