// How NVIDIA's tensor cores and tensor copies find a matrix in shared memory.
#pragma once

#include "matrix.h"
#include "memory.h"

namespace emu::nvidia {

constexpr uint32_t kChunk = 16;

// Moves each 16-byte chunk within a row of `16 << level` bytes, by the number of its 128-byte line.
inline uint32_t swizzle(uint32_t address, uint32_t level) {
  return address ^ (address >> 7 & ((1 << level) - 1)) << 4;
}

// Reads `count` rows of A or columns of B, from `first` on. `place(index, k)` is where an element goes.
template <class Place>
void read_operand(uint32_t site, uint64_t descriptor, Format format, bool transposed, uint32_t first, uint32_t count,
                  uint32_t depth, Place place) {
  auto field = [descriptor](int shift) { return uint32_t(descriptor >> shift & 0x3FFF) << 4; };
  uint32_t start = kSharedBase + field(0), leading = field(16), stride = field(32);
  uint32_t level = (4 - (descriptor >> 62)) % 4, row_bytes = kChunk << level;
  uint32_t element = width(format), packed = kChunk / element;
  for (uint32_t index = first; index < first + count; index += transposed ? packed : 1)
    for (uint32_t k = 0; k < depth; k += transposed ? 1 : packed) {
      // Memory holds groups of eight rows; a row runs along K, or along the other axis if transposed.
      uint32_t row = transposed ? k : index, byte = (transposed ? index : k) * element;
      bool swapped = transposed && !level;
      uint32_t address = start + row / 8 * (swapped ? leading : stride) + row % 8 * row_bytes +
                         byte / row_bytes * (swapped ? stride : leading) + byte % row_bytes;
      Span span{shared_offset(site, swizzle(address, level), kChunk, kChunk, Use::read), kChunk, site};
      unpack(format, start_read(Channel::matrix, span), packed, [&](uint32_t i) -> double & {
        return transposed ? place(index - first + i, k) : place(index - first, k + i);
      });
    }
}

} // namespace emu::nvidia
