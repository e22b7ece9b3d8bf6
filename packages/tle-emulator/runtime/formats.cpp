#include "formats.h"

#include <cfenv>
#include <cmath>
#include <cstring>

#include "machine.h"

namespace emu {
namespace {

struct Layout {
  int exponent_bits, fraction_bits, bias;
  uint32_t largest, infinity, nan; // `infinity` is what overflow gives
  bool signed_zero = true;

  uint32_t sign() const { return 1u << (exponent_bits + fraction_bits); }
};

// In the order of `Format`. tf32 is kept in the top 19 bits of a word.
constexpr Layout kLayouts[] = {
    {5, 10, 15, 0x7BFF, 0x7C00, 0x7FFF},
    {8, 7, 127, 0x7F7F, 0x7F80, 0x7FFF},
    {8, 10, 127, 0x3FBFF, 0x3FC00, 0x3FFFF},
    {8, 23, 127, 0x7F7FFFFF, 0x7F800000, 0x7FFFFFFF},
    {4, 3, 7, 0x7E, 0x7F, 0x7F},
    {5, 2, 15, 0x7B, 0x7C, 0x7F},
    {4, 3, 8, 0x7F, 0x80, 0x80, false},
    {5, 2, 16, 0x7F, 0x80, 0x80, false},
};
constexpr int kTf32Padding = 13;

double widen(const Layout &layout, uint32_t bits) {
  uint32_t magnitude = bits & (layout.sign() - 1), one = 1u << layout.fraction_bits;
  if (bits == layout.nan || magnitude == layout.nan || magnitude > layout.infinity)
    return NAN;
  int exponent = magnitude >> layout.fraction_bits;
  double value = magnitude == layout.infinity ? INFINITY
                                              : std::ldexp((magnitude & (one - 1)) + (exponent ? one : 0),
                                                           std::max(exponent, 1) - layout.bias - layout.fraction_bits);
  return bits & layout.sign() ? -value : value;
}

// A long double holds any double and any 64-bit integer exactly, so this rounds only once.
uint32_t narrow(Format format, long double value, Rounding rounding, bool saturate) {
  const Layout &layout = kLayouts[size_t(format)];
  uint64_t bits = layout.nan;
  if (!std::isnan(value)) {
    bool negative = std::signbit(value), nearest = rounding == Rounding::nearest_even;
    bool outward = rounding == (negative ? Rounding::down : Rounding::up);
    if (std::isinf(value)) {
      bits = saturate ? layout.largest : layout.infinity;
    } else {
      int exponent = std::max(std::ilogb(value), 1 - layout.bias);
      long double units = std::ldexp(std::fabs(value), layout.fraction_bits - exponent);
      uint64_t whole = units;
      long double rest = units - whole;
      if (nearest)
        whole += rest > 0.5 || (rest == 0.5 && whole % 2);
      else
        whole += rounding == Rounding::nearest_away ? rest >= 0.5 : outward && rest > 0;
      bits = (uint64_t(exponent + layout.bias - 1) << layout.fraction_bits) + whole;
      if (bits > layout.largest)
        bits = !saturate && (nearest || outward || rounding == Rounding::nearest_away) ? layout.infinity
                                                                                       : layout.largest;
    }
    if (negative && (bits || layout.signed_zero))
      bits |= layout.sign();
  }
  return format == Format::tf32 ? bits << kTf32Padding : bits;
}

template <class T, class Convert> void each(const void *data, size_t count, double *values, Convert convert) {
  for (size_t i = 0; i < count; ++i) {
    T element;
    std::memcpy(&element, static_cast<const char *>(data) + i * sizeof(T), sizeof(T));
    values[i] = convert(element);
  }
}

// Every value of a format of 8 or 16 bits.
const float *table(Format format) {
  static std::vector<float> tables[std::size(kLayouts)];
  std::vector<float> &values = tables[size_t(format)];
  const Layout &layout = kLayouts[size_t(format)];
  for (uint32_t bits = values.size(); bits < 2 * layout.sign(); ++bits)
    values.push_back(widen(layout, bits));
  return values.data();
}

enum class Operation : uint32_t { add, sub, mul, div, fma, sqrt };

template <class T, class Compute> T with_rounding(Rounding rounding, Compute compute) {
  constexpr int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
  std::fesetround(modes[size_t(rounding)]);
  volatile T result = compute();
  std::fesetround(FE_TONEAREST);
  return result;
}

// The operands are volatile so that the arithmetic stays between the changes of mode.
template <class T> T directed(Operation operation, Rounding rounding, volatile T &a, volatile T &b, volatile T &c) {
  return with_rounding<T>(rounding, [&]() -> T {
    switch (operation) {
    case Operation::add:
      return a + b;
    case Operation::sub:
      return a - b;
    case Operation::mul:
      return a * b;
    case Operation::div:
      return a / b;
    case Operation::fma:
      return std::fma(T(a), T(b), T(c));
    default:
      return std::sqrt(T(a));
    }
  });
}

float in_register(uint32_t bits) { return std::bit_cast<float>(bits); }

} // namespace

uint32_t width(Format format) {
  constexpr uint32_t widths[] = {2, 2, 4, 4, 1, 1, 1, 1, 8, 1, 1, 4};
  return widths[size_t(format)];
}

void decode(Format format, const void *data, size_t count, double *values) {
  std::identity same;
  switch (format) {
  case Format::f64:
    return each<double>(data, count, values, same);
  case Format::f32:
    return each<float>(data, count, values, same);
  case Format::tf32:
    return each<uint32_t>(data, count, values, [](uint32_t x) { return in_register(x & -(1u << kTf32Padding)); });
  case Format::s8:
    return each<int8_t>(data, count, values, same);
  case Format::u8:
    return each<uint8_t>(data, count, values, same);
  case Format::s32:
    return each<int32_t>(data, count, values, same);
  case Format::f16:
  case Format::bf16:
    return each<uint16_t>(data, count, values, [all = table(format)](uint16_t x) { return all[x]; });
  default:
    return each<uint8_t>(data, count, values, [all = table(format)](uint8_t x) { return all[x]; });
  }
}

void encode(Format format, const double *values, size_t count, void *data, bool saturate) {
  if (format == Format::f32) {
    std::copy_n(values, count, static_cast<float *>(data));
    return;
  }
  for (size_t i = 0, size = width(format); i < count; ++i) {
    uint64_t bits;
    if (format == Format::f64)
      bits = std::bit_cast<uint64_t>(values[i]);
    else if (format == Format::s32)
      bits = int64_t(saturate ? std::clamp<double>(values[i], INT32_MIN, INT32_MAX) : values[i]);
    else
      bits = narrow(format, values[i], Rounding::nearest_even, saturate);
    std::memcpy(static_cast<char *>(data) + i * size, &bits, size);
  }
}

EMU_CALL(double, widen)(Format format, uint64_t bits) {
  double value;
  decode(format, &bits, 1, &value);
  return value;
}

EMU_CALL(uint64_t, narrow)(Format format, Rounding rounding, uint32_t saturate, long double value) {
  if (format != Format::f64)
    return narrow(format, value, rounding, saturate);
  volatile long double wide = value;
  return std::bit_cast<uint64_t>(with_rounding<double>(rounding, [&] { return double(wide); }));
}

EMU_CALL(float, directed_float)(Operation operation, Rounding rounding, float a, float b, float c) {
  return directed<float>(operation, rounding, a, b, c);
}

EMU_CALL(double, directed_double)(Operation operation, Rounding rounding, double a, double b, double c) {
  return directed<double>(operation, rounding, a, b, c);
}

// LLVM's x86 code calls these for 16-bit floats, which it passes in the low bits of a float register.

EMU_CALL(float, truncsfbf2)(float value) {
  // LLVM also sends a bfloat that it only moves through here, so a NaN must keep its bits.
  uint32_t bits = std::bit_cast<uint32_t>(value);
  if (std::isnan(value))
    return in_register(bits >> 16 | (bits & 0xFFFF ? 0x40 : 0));
  return in_register((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

EMU_CALL(float, truncdfbf2)(double value) {
  return in_register(narrow(Format::bf16, value, Rounding::nearest_even, false));
}

EMU_CALL(float, truncdfhf2)(double value) {
  return in_register(narrow(Format::f16, value, Rounding::nearest_even, false));
}

EMU_CALL(float, truncsfhf2)(float value) { return tle_emulator_truncdfhf2(value); }
EMU_CALL(float, extendhfsf2)(float bits) { return table(Format::f16)[std::bit_cast<uint32_t>(bits) & 0xFFFF]; }

} // namespace emu
