// The arithmetic of every matrix instruction. An instruction set adds where each lane's elements lie.
#pragma once

#include "formats.h"
#include "machine.h"

namespace emu {

// Doubles hold the products of all the formats exactly, bar f64 itself, so a result is rounded once.
struct Matrix {
  uint32_t rows = 0, columns = 0;
  std::vector<double> values;

  void resize(uint32_t new_rows, uint32_t new_columns) {
    rows = new_rows;
    columns = new_columns;
    values.resize(rows * columns);
  }
  double &at(uint32_t row, uint32_t column) { return values[row * columns + column]; }
};

// One lane's registers.
struct Fragments {
  const void *a, *b;
  void *c;
};

struct Product {
  static constexpr uint32_t kMaxFragment = 128;
  Matrix a, b, c;

  // There is one, since no instruction pauses while it uses it.
  static Product &sized(uint32_t m, uint32_t n, uint32_t k) {
    static Product product;
    product.a.resize(m, k);
    product.b.resize(k, n);
    product.c.resize(m, n);
    return product;
  }

  void accumulate() {
    for (uint32_t i = 0; i < c.rows; ++i)
      for (uint32_t k = 0; k < a.columns; ++k) {
        double factor = a.at(i, k), *__restrict sums = &c.at(i, 0), *__restrict row = &b.at(k, 0);
        for (uint32_t j = 0; j < c.columns; ++j)
          sums[j] += factor * row[j];
      }
  }
};

// `place(i)` is the matrix element that the fragment's element `i` holds.
template <class Place> void unpack(Format format, const void *fragment, uint32_t count, Place place) {
  double values[Product::kMaxFragment];
  decode(format, fragment, count, values);
  for (uint32_t i = 0; i < count; ++i)
    place(i) = values[i];
}

template <class Place> void pack(Format format, void *fragment, uint32_t count, bool saturate, Place place) {
  double values[Product::kMaxFragment];
  for (uint32_t i = 0; i < count; ++i)
    values[i] = place(i);
  encode(format, values, count, fragment, saturate);
}

} // namespace emu
