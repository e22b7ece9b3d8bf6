// The number formats of conversions and matrix instructions.
#pragma once

#include <cstddef>
#include <cstdint>

namespace emu {

enum class Format : uint32_t { f16, bf16, tf32, f32, e4m3, e5m2, e4m3fnuz, e5m2fnuz, f64, s8, u8, s32 };
enum class Rounding : uint32_t { nearest_even, zero, down, up, nearest_away };

uint32_t width(Format format);
// Reads `count` packed elements.
void decode(Format format, const void *data, size_t count, double *values);
// `saturate` turns what would overflow into the largest finite value.
void encode(Format format, const double *values, size_t count, void *data, bool saturate = false);

} // namespace emu
