// The compare-and-swap of a word by which TLE updates one half of it, on targets without 16-bit atomics.
#include <cstring>

#include "memory.h"

namespace emu {

// Only a half that would change is checked. The other is put back as it was, so it may belong to another
// buffer, be uninitialised, or be in use by another thread.
EMU_CALL(uint32_t, swap_halves)(uint32_t site, uint32_t address, uint32_t expected, uint32_t desired) {
  Program &program = *current->program;
  uint32_t offset = address - kSharedBase, found;
  if (offset % 4 || uint64_t{offset} + 4 > program.shared.size())
    shared_offset(site, address, 4, 4, Use::atomic_read); // Fails.
  std::memcpy(&found, program.shared.data() + offset, 4);
  for (uint32_t byte : {0, 2}) {
    uint16_t half = desired >> 8 * byte;
    if (half == uint16_t(expected >> 8 * byte))
      continue;
    load_shared(site, address + byte, 2, 2, Use::atomic_read);
    if (found == expected)
      write_shared({offset + byte, 2, site}, &half, Use::atomic_write);
  }
  return found;
}

} // namespace emu
