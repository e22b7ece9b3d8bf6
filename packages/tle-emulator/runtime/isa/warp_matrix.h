// Where NVIDIA's mma and wgmma keep a warp's A operand and accumulator.
#pragma once

#include "matrix.h"

namespace emu::nvidia {

constexpr uint32_t kLanes = 32;
constexpr uint64_t kWholeWarp = UINT32_MAX;

inline uint32_t per_register(Format format) { return std::max(4 / width(format), 1u); }

// Four neighbouring lanes share a row. Registers alternate between that row and the one eight below.
inline void unpack_a(Warp &warp, Format format, Matrix &a) {
  uint32_t packed = per_register(format), shift = std::countr_zero(packed);
  for (uint32_t lane = 0; lane < kLanes; ++lane)
    unpack(format, warp.operand<Fragments>(lane).a, a.values.size() / kLanes, [&](uint32_t i) -> double & {
      uint32_t reg = i >> shift;
      return a.at(lane / 4 + reg % 2 * 8, (reg / 2 * 4 + lane % 4) * packed + (i & (packed - 1)));
    });
}

inline auto accumulator(Matrix &c, uint32_t lane) {
  return [&c, lane](uint32_t i) -> double & { return c.at(lane / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane % 4 * 2 + i % 2); };
}

inline void unpack_c(Warp &warp, Format format, Matrix &c) {
  for (uint32_t lane = 0; lane < kLanes; ++lane)
    unpack(format, warp.operand<Fragments>(lane).c, c.values.size() / kLanes, accumulator(c, lane));
}

inline void pack_c(Warp &warp, Format format, Matrix &c, bool saturate) {
  for (uint32_t lane = 0; lane < kLanes; ++lane)
    pack(format, warp.operand<Fragments>(lane).c, c.values.size() / kLanes, saturate, accumulator(c, lane));
}

} // namespace emu::nvidia
