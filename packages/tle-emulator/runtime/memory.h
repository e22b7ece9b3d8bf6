// Checked access to shared and global memory.
#pragma once

#include "machine.h"

namespace emu {

// Checks bounds and alignment, and returns the offset into the program's shared memory.
uint32_t shared_offset(uint32_t site, uint32_t address, uint32_t size, uint32_t align, Use use);
// Checks bounds and alignment, and returns the host's pointer.
char *global_pointer(uint32_t site, uint64_t address, uint64_t size, uint32_t align, Use use);

// These check for races, as the current thread.
const char *read_shared(Span span, Use use = Use::read);
void write_shared(Span span, const void *data, Use use = Use::write);
// A write that nothing may read until `finish_copy`.
void start_copy(Span span, const void *data);
void finish_copy(Span span, uint32_t thread, uint32_t stamp);

// As one lane's part of a warp-wide request, so counted for bank conflicts too.
const char *load_shared(uint32_t site, uint32_t address, uint32_t size, uint32_t align, Use use = Use::read);
void store_shared(uint32_t site, uint32_t address, uint32_t size, uint32_t align, const void *data,
                  Use use = Use::write);

void enqueue(Channel channel, Span span);
void commit(Channel channel);
// Finishes all but the `keep` latest groups.
void drain(Channel channel, uint32_t keep);

} // namespace emu
