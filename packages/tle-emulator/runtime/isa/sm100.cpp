// Blackwell's tcgen05 instructions, for one program at a time: `cta_group::1`.
#include <utility>

#include "mbarrier.h"
#include "shared_matrix.h"
#include "tensor_memory.h"
#include "warp_matrix.h"

namespace emu::nvidia {

namespace {

// What a lane gives to an instruction of its whole warp. Only the registers may differ between lanes.
struct Operands {
  uint32_t address = 0, number = 0;
  uint32_t *registers = nullptr;
};

template <class Action> void as_warp(uint32_t site, Operands mine, Action action) {
  gather(site, &mine, [&](Warp &warp, uint64_t lanes) {
    require_lanes(warp, lanes, kWholeWarp, false);
    each_lane(lanes, [&](uint32_t lane) {
      if (auto &other = warp.operand<Operands>(lane); other.address != mine.address || other.number != mine.number)
        misuse(site, "tensor-memory misuse", "has lanes that disagree on an address or a number of columns");
    });
    action(warp, TensorMemory::get());
  });
}

enum class Shape : uint32_t { s32x32b, s16x32bx2, s16x64b, s16x128b, s16x256b };

// The lane and the column of register `i` of thread `t`, from the instruction's address.
std::pair<uint32_t, uint32_t> cell_of(Shape shape, uint32_t t, uint32_t i) {
  switch (shape) {
  case Shape::s32x32b:
    return {t, i};
  case Shape::s16x32bx2:
    return {t % 16, i};
  case Shape::s16x64b:
    return {t / 4 + t % 2 * 8, i * 2 + t / 2 % 2};
  case Shape::s16x128b:
    return {t / 4 + i % 2 * 8, i / 2 * 4 + t % 4};
  default:
    return {t / 4 + i / 2 % 2 * 8, i / 4 * 8 + t % 4 * 2 + i % 2};
  }
}

enum class Kind : uint32_t { f16, tf32, f8f6f4, i8 };

// An mma's instruction descriptor.
struct Multiplication {
  uint32_t m, n, k;
  Format a, b, d;
  bool saturate, negate, a_transposed, b_transposed;

  Multiplication(uint32_t site, Kind kind, uint32_t bits) {
    auto field = [bits](int first, int count) { return bits >> first & ((1u << count) - 1); };
    constexpr Format inputs[][2] = {{Format::f16, Format::bf16},
                                    {Format::tf32, Format::tf32},
                                    {Format::e4m3, Format::e5m2},
                                    {Format::u8, Format::s8}};
    constexpr Format outputs[] = {Format::f16, Format::f32, Format::s32};
    uint32_t first = kind == Kind::tf32 ? 2 : 0, a_type = field(7, 3) - first, b_type = field(10, 3) - first;
    m = field(24, 5) << 4;
    n = field(17, 6) << 3;
    if (field(2, 1) || a_type > 1 || b_type > 1 || field(4, 2) > 2 || (m != 64 && m != 128) || !n || n > 256)
      fail({.kind = "unsupported", .site = site, .text = "a tcgen05.mma that is sparse, or of this type or shape"});
    a = inputs[size_t(kind)][a_type];
    b = inputs[size_t(kind)][b_type];
    d = outputs[field(4, 2)];
    k = 32 / width(a);
    saturate = field(3, 1);
    negate = field(13, 1) != field(14, 1);
    a_transposed = field(15, 1);
    b_transposed = field(16, 1);
  }

  // 64 rows take half the lanes of each warp.
  uint32_t offset(uint32_t row, uint32_t column) const {
    return tensor_address(m == 64 ? row / 16 * 32 + row % 16 : row, column);
  }
};

// Makes the tensor core the reader of what `read_operand` has queued.
void hand_over_reads() {
  Program &program = *current->program;
  std::vector<Span> &spans = current->queues[size_t(Channel::matrix)].spans;
  for (Span span : spans) {
    Record record{program.engine_stamp, engine_thread(kTensorCore), span.site};
    program.shadow.check({Use::read, record, current->warp->clock}, span.offset, span.size, nullptr, nullptr);
  }
  spans.clear();
}

} // namespace

EMU_CALL(void, tcgen05_alloc)(uint32_t site, uint32_t target, uint32_t columns) {
  as_warp(site, {target, columns}, [=](Warp &warp, TensorMemory &memory) {
    uint32_t address = memory.allocate(site, columns);
    warp.synchronise();
    write_shared({shared_offset(site, target, 4, 4, Use::write), 4, site}, &address);
    warp.synchronise();
  });
}

EMU_CALL(void, tcgen05_dealloc)(uint32_t site, uint32_t address, uint32_t columns) {
  as_warp(site, {address, columns}, [=](Warp &, TensorMemory &memory) { memory.free(site, address, columns); });
}

EMU_CALL(void, tcgen05_relinquish)(uint32_t site) {
  as_warp(site, {}, [=](Warp &, TensorMemory &memory) { memory.relinquish(site); });
}

EMU_CALL(void, tcgen05_wait)(uint32_t site, Use use) {
  as_warp(site, {}, [=](Warp &, TensorMemory &memory) { memory.wait(use); });
}

// A load or a store. With `halves`, a register is the low 16 bits of two adjacent columns.
// `split` is how many columns further on the upper half of the warp works.
EMU_CALL(void, tcgen05_move)(uint32_t site, Use use, Shape shape, uint32_t halves, uint32_t address, uint32_t split,
                             uint32_t count, uint32_t *registers) {
  as_warp(site, {address, split, registers}, [=](Warp &warp, TensorMemory &memory) {
    uint32_t parts = halves ? 2 : 1, mask = halves ? 0xFFFF : UINT32_MAX;
    for (uint32_t t = 0; t < kLanes; ++t)
      for (uint32_t i = 0; i < count; ++i) {
        auto [lane, column] = cell_of(shape, t, i);
        uint32_t &word = warp.operand<Operands>(t).registers[i];
        for (uint32_t part = 0; part < parts; ++part) {
          uint32_t at = address + tensor_address(lane, column * parts + part + t / 16 * split);
          uint32_t &cell = memory.access(site, at, use);
          if (use == Use::write)
            cell = word >> 16 * part & mask;
          else
            word = (part ? word : 0) | (cell & mask) << 16 * part;
        }
      }
    current->program->launch.steps += kLanes;
  });
}

// One thread starts the whole product. `a` is an address in tensor memory, or a descriptor like `b`.
EMU_CALL(void, tcgen05_mma)(uint32_t site, Kind kind, uint32_t d, uint64_t a, uint32_t a_in_tensor_memory, uint64_t b,
                            uint32_t descriptor, uint32_t keep_d) {
  Multiplication shape(site, kind, descriptor);
  if ((a | b) >> 61 & 1)
    fail({.kind = "unsupported", .site = site, .text = "a tcgen05.mma on a matrix swizzled in units of 32 bytes"});
  TensorMemory &memory = TensorMemory::get();
  Product &product = Product::sized(shape.m, shape.n, shape.k);
  if (a_in_tensor_memory) {
    uint32_t packed = per_register(shape.a);
    for (uint32_t row = 0; row < shape.m; ++row)
      for (uint32_t column = 0; column < shape.k / packed; ++column)
        decode(shape.a, &memory.access(site, a + shape.offset(row, column), Use::read, true), packed,
               &product.a.at(row, column * packed));
  } else {
    read_operand(site, a, shape.a, shape.a_transposed, 0, shape.m, shape.k,
                 [&](uint32_t row, uint32_t depth) -> double & { return product.a.at(row, depth); });
  }
  read_operand(site, b, shape.b, shape.b_transposed, 0, shape.n, shape.k,
               [&](uint32_t column, uint32_t depth) -> double & { return product.b.at(depth, column); });
  hand_over_reads();
  if (shape.negate)
    for (double &value : product.a.values)
      value = -value;

  auto each_result = [&](Use use, auto visit) {
    for (uint32_t row = 0; row < shape.m; ++row)
      for (uint32_t column = 0; column < shape.n; ++column)
        visit(memory.access(site, d + shape.offset(row, column), use, true), product.c.at(row, column));
  };
  if (keep_d)
    each_result(Use::read, [&](uint32_t &cell, double &value) { decode(shape.d, &cell, 1, &value); });
  else
    std::ranges::fill(product.c.values, 0);
  product.accumulate();
  each_result(Use::write, [&](uint32_t &cell, double &value) { encode(shape.d, &value, 1, &cell, shape.saturate); });
}

// The products so far have ended for those who see the mbarrier's phase end, which the issuer too must wait for.
EMU_CALL(void, tcgen05_commit)(uint32_t site, uint32_t barrier) {
  uint32_t &known = current->warp->clock.done[kTensorCore];
  uint32_t before = std::exchange(known, ++current->program->engine_stamp);
  tle_emulator_mbarrier_arrive(site, barrier, 1, 0);
  known = before;
}

} // namespace emu::nvidia
