// NVIDIA's warp collectives, cp.async, mma and system calls.
#include <cstring>

#include "memory.h"
#include "print.h"
#include "warp_matrix.h"

namespace emu::nvidia {

enum class Shuffle : uint32_t { up, down, bfly, idx };
enum class Reduction : uint32_t { add, min, max, umin, umax, bit_and, bit_or, bit_xor };

// Returns the value, with bit 32 set if the source lane was in range.
EMU_CALL(uint64_t, shfl)(uint32_t site, Shuffle mode, uint32_t value, uint32_t b, uint32_t c, uint32_t members) {
  int lane = current->lane, step = b & 31, segment = c >> 8 & 31;
  int first = lane & segment, limit = first | (c & 31 & ~segment);
  const int sources[] = {lane - step, lane + step, lane ^ step, first | (step & ~segment)};
  int source = sources[size_t(mode)];
  bool in_range = mode == Shuffle::up ? source >= limit : source <= limit;
  return exchange(site, value, in_range ? source : lane, members).value_or(value) | uint64_t{in_range} << 32;
}

static uint32_t combine(Reduction reduction, uint32_t a, uint32_t b) {
  const uint32_t results[] = {a + b,          uint32_t(std::min<int32_t>(a, b)),
                              uint32_t(std::max<int32_t>(a, b)), std::min(a, b),
                              std::max(a, b), a & b,
                              a | b,          a ^ b};
  return results[size_t(reduction)];
}

struct Member {
  uint32_t value, members, result;
};

// Lanes may name different groups, so `compute(warp, group, lane)` runs once for each.
template <class Compute> static uint32_t over_members(uint32_t site, Member member, bool uniform, Compute compute) {
  gather(site, &member, [&](Warp &warp, uint64_t lanes) {
    const Member *previous = nullptr;
    each_lane(lanes, [&](uint32_t lane) {
      Member &mine = warp.operand<Member>(lane);
      require_lanes(warp, lanes, mine.members);
      bool known = uniform && previous && previous->members == mine.members;
      mine.result = known ? previous->result : compute(warp, lanes & mine.members, mine);
      previous = &mine;
    });
  });
  return member.result;
}

EMU_CALL(uint32_t, redux)(uint32_t site, Reduction reduction, uint32_t value, uint32_t members) {
  return over_members(site, {value, members, 0}, true, [reduction](Warp &warp, uint64_t group, Member &) {
    std::optional<uint32_t> total;
    each_lane(group, [&](uint32_t lane) {
      uint32_t next = warp.operand<Member>(lane).value;
      total = total ? combine(reduction, *total, next) : next;
    });
    return total.value_or(0);
  });
}

EMU_CALL(uint32_t, match_any)(uint32_t site, uint32_t value, uint32_t members) {
  return over_members(site, {value, members, 0}, false, [](Warp &warp, uint64_t group, Member &mine) {
    uint32_t equal = 0;
    each_lane(group, [&](uint32_t lane) { equal |= uint32_t(warp.operand<Member>(lane).value == mine.value) << lane; });
    return equal;
  });
}

// Lane 8m + r addresses row r of matrix m, and each lane's register m holds two elements of matrix m.
struct Tiles {
  uint16_t row[8], *registers;
};

static void move_tiles(uint32_t site, Tiles &tiles, uint32_t count, bool transposed, bool load) {
  gather(site, &tiles, [=](Warp &warp, uint64_t lanes) {
    require_lanes(warp, lanes, kWholeWarp, false);
    for (uint32_t lane = 0; lane < kLanes; ++lane)
      for (uint32_t i = 0; i < 2 * count; ++i) {
        uint32_t row = lane / 4, column = lane % 4 * 2 + i % 2;
        if (transposed)
          std::swap(row, column);
        uint16_t &stored = warp.operand<Tiles>(i / 2 * 8 + row).row[column];
        uint16_t &held = warp.operand<Tiles>(lane).registers[i];
        load ? held = stored : stored = held;
      }
  });
}

EMU_CALL(void, ldmatrix)(uint32_t site, uint32_t address, uint32_t count, uint32_t transposed, uint16_t *registers) {
  Tiles tiles{{}, registers};
  if (current->lane < 8 * count)
    std::memcpy(tiles.row, load_shared(site, address, 16, 16), 16);
  move_tiles(site, tiles, count, transposed, true);
}

EMU_CALL(void, stmatrix)(uint32_t site, uint32_t address, uint32_t count, uint32_t transposed, uint16_t *registers) {
  Tiles tiles{{}, registers};
  move_tiles(site, tiles, count, transposed, false);
  if (current->lane < 8 * count)
    store_shared(site, address, 16, 16, tiles.row);
}

// Blackwell's forms for bytes, which always transpose. Each of `count` matrices has `rows` rows of 16 bytes, and
// lane `rows * m + r` addresses row r of matrix m. A lane holds `rows / 4` neighbours from each of two columns.
EMU_CALL(void, byte_matrix)(uint32_t site, uint32_t address, uint32_t count, uint32_t load, uint8_t *registers) {
  struct Bytes {
    uint8_t row[16], *registers;
  } bytes{{}, registers};
  uint32_t rows = load ? 16 : 8, run = rows / 4;
  if (load && current->lane < rows * count)
    std::memcpy(bytes.row, load_shared(site, address, 16, 16), 16);
  gather(site, &bytes, [=](Warp &warp, uint64_t lanes) {
    require_lanes(warp, lanes, kWholeWarp, false);
    for (uint32_t lane = 0; lane < kLanes; ++lane)
      for (uint32_t i = 0; i < 2 * run * count; ++i) {
        uint32_t matrix = i / (2 * run), row = lane % 4 * run + i % run, column = lane / 4 + i / run % 2 * 8;
        uint8_t &stored = warp.operand<Bytes>(rows * matrix + row).row[column];
        uint8_t &held = warp.operand<Bytes>(lane).registers[i];
        load ? held = stored : stored = held;
      }
  });
  if (!load && current->lane < rows * count)
    store_shared(site, address, 16, 16, bytes.row);
}

EMU_CALL(void, mma)(uint32_t site, uint32_t m, uint32_t k, Format a_format, Format b_format, Format c_format,
                    uint32_t saturate, const void *a, const void *b, void *c) {
  Fragments fragments{a, b, c};
  gather(site, &fragments, [=](Warp &warp, uint64_t lanes) {
    require_lanes(warp, lanes, kWholeWarp, false);
    Product &product = Product::sized(m, 8, k);
    unpack_a(warp, a_format, product.a);
    uint32_t packed = per_register(b_format), shift = std::countr_zero(packed);
    for (uint32_t lane = 0; lane < kLanes; ++lane)
      unpack(b_format, warp.operand<Fragments>(lane).b, k / 4, [&](uint32_t i) -> double & {
        return product.b.at(((i >> shift) * 4 + lane % 4) * packed + (i & (packed - 1)), lane / 4);
      });
    unpack_c(warp, c_format, product.c);
    product.accumulate();
    pack_c(warp, c_format, product.c, saturate);
  });
}

// Copies `present` bytes and fills the rest of `size` with zeros.
EMU_CALL(void, cp_async)(uint32_t site, uint32_t target, uint64_t source, uint32_t size, uint32_t present) {
  char data[16] = {};
  if ((present = std::min(present, size)))
    std::memcpy(data, read_global(site, source, present, size), present);
  Span span{shared_offset(site, target, size, size, Use::write), size, site};
  current->program->launch.banks.note(site, current->lane, span.offset, size);
  start_copy(span, data);
}

EMU_CALL(uint32_t, vprintf)(uint32_t site, uint64_t pattern, uint64_t arguments) {
  auto number = [&](uint32_t size) {
    uint64_t value = 0, at = (arguments + size - 1) / size * size;
    std::memcpy(&value, global_pointer(site, at, size, size, Use::read), size);
    arguments = at + size;
    return value;
  };
  current->program->launch.output += format(read_text(site, pattern), number, [&] { return read_text(site, number(8)); });
  return 0;
}

EMU_CALL(void, assertfail)(uint32_t site, uint64_t message) {
  fail({.kind = "assertion", .site = site, .text = read_text(site, message)});
}

} // namespace emu::nvidia
