// Checked access to shared and global memory.
#pragma once

#include "machine.h"

namespace emu {

// What an instruction says of its address. As in `_llvm/memory.py`.
enum class Space : uint32_t { generic, shared, cluster };

// Checks bounds and alignment, and returns the offset into the shared memory of `owner`. Every program of a
// launch has its buffers at the same offsets.
uint32_t shared_offset(uint32_t site, uint32_t address, uint32_t size, uint32_t align, Use use,
                       const Program &owner = *current->program);
// Checks bounds and alignment, and returns the host's pointer.
char *global_pointer(uint32_t site, uint64_t address, uint64_t size, uint32_t align, Use use);
// The same for a read, which is also checked for races if the launch has cohorts.
const char *read_global(uint32_t site, uint64_t address, uint32_t size, uint32_t align, Use use = Use::read);

// These check for races, as the current thread.
const char *read_shared(Span span, Use use = Use::read);
void write_shared(Span span, const void *data, Use use = Use::write);
// A copy's write. It is checked as the thread's own, whose order it inherits, and then takes the record `copy`.
void write_as_copy(Span span, const void *data, Record copy);

// As one lane's part of a warp-wide request, so counted for bank conflicts too.
const char *load_shared(uint32_t site, uint32_t address, uint32_t size, uint32_t align, Use use = Use::read);
void store_shared(uint32_t site, uint32_t address, uint32_t size, uint32_t align, const void *data,
                  Use use = Use::write);

// A `cp.async`, whose bytes nothing may touch until it is drained or handed over.
void start_copy(Span span, const void *data);
// Leaves it to an mbarrier to tell when the thread's copies have ended, and gives them its engine's record.
void hand_over_copies(Record record);
// A read through the async proxy, which lasts until it is drained. `end_reads` follows an instruction's last.
const char *start_read(Channel channel, Span span);
void end_reads(Channel channel);
void commit(Channel channel);
// Finishes all but the `keep` latest groups.
void drain(Channel channel, uint32_t keep);
// Checks the reads that a program has ended without waiting for.
void abandon_reads(Program &program);

} // namespace emu
