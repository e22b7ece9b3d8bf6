// Intel Xe's sub-group operations, from Khronos' SPV_INTEL_2d_block_io, cl_intel_subgroup_2d_block_io and
// cl_intel_subgroup_matrix_multiply_accumulate. What they leave undefined is a fault here.
#include <algorithm>
#include <cstring>

#include "matrix.h"
#include "memory.h"

namespace emu::xe {
namespace {

constexpr uint32_t kLanes = 16;
constexpr int64_t kMaxExtent = 1 << 24;

enum class Mode : uint32_t { plain, transposed, vnni };

struct Tile {
  Mode mode;
  uint32_t bits, width, rows, blocks;
};

// The width and the pitch are in bytes, and `x` in elements.
struct Surface {
  uint64_t base;
  int64_t width, height, pitch, x, y;
  bool operator==(const Surface &) const = default;
};

struct Read {
  Surface surface;
  char *result;
};

// The functions of the OpenCL extension. Rows and blocks run over the powers of two between the bounds.
constexpr struct {
  Mode mode;
  uint32_t bits, width, fewest_rows, most_rows, fewest_blocks, most_blocks;
} kTiles[] = {
    {Mode::plain, 8, 32, 1, 32, 1, 2},  {Mode::plain, 8, 16, 8, 32, 4, 4},
    {Mode::plain, 16, 16, 1, 32, 1, 2}, {Mode::plain, 32, 8, 1, 32, 1, 2},
    {Mode::plain, 32, 16, 1, 32, 1, 1}, {Mode::vnni, 8, 16, 32, 32, 1, 4},
    {Mode::vnni, 16, 16, 16, 32, 1, 2}, {Mode::transposed, 32, 8, 16, 32, 1, 1},
};

void require(bool holds, uint32_t site, const char *rule, int64_t found) {
  if (!holds)
    fail({.kind = "illegal",
          .site = site,
          .thread = current->id,
          .text = std::string("a 2D block read needs ") + rule + ", but has " + std::to_string(found)});
}

void check(uint32_t site, const Tile &tile, uint32_t result_bytes) {
  bool known = std::has_single_bit(tile.rows) && std::has_single_bit(tile.blocks) &&
               std::ranges::any_of(kTiles, [&](auto &row) {
                 return row.mode == tile.mode && row.bits == tile.bits && row.width == tile.width &&
                        row.fewest_rows <= tile.rows && tile.rows <= row.most_rows &&
                        row.fewest_blocks <= tile.blocks && tile.blocks <= row.most_blocks;
               });
  if (!known)
    fail({.kind = "illegal",
          .site = site,
          .thread = current->id,
          .text = "a 2D block read needs a tile that the extension lists for its mode, but has " +
                  std::to_string(tile.blocks) + " of " + std::to_string(tile.rows) + " rows of " +
                  std::to_string(tile.width) + " " + std::to_string(tile.bits) + "-bit elements"});
  uint32_t per_lane = std::max(tile.width * tile.rows / kLanes, 1u) * tile.blocks * tile.bits / 8;
  require(result_bytes == per_lane, site, "a result of the tile's size", result_bytes);
}

void check(uint32_t site, const Surface &s, uint32_t bytes) {
  require(s.base >= kSharedBase + current->program->shared.size(), site, "a base in global memory", s.base);
  require(s.base % 64 == 0, site, "a base with no remainder modulo 64", s.base % 64);
  require(64 <= s.width && s.width <= kMaxExtent, site, "a width of 64 to 2^24 bytes", s.width);
  require(s.width % 4 == 0, site, "a width that is a multiple of 4 bytes", s.width);
  require(1 <= s.height && s.height <= kMaxExtent, site, "a height of 1 to 2^24 rows", s.height);
  require(s.width <= s.pitch && s.pitch <= kMaxExtent, site, "a pitch from its width to 2^24 bytes", s.pitch);
  require(s.pitch % 16 == 0, site, "a pitch that is a multiple of 16 bytes", s.pitch);
  require(s.x * bytes % 4 == 0, site, "an x on a 4-byte boundary", s.x);
}

void read_block(uint32_t site, Warp &warp, const Surface &s, const Tile &tile, uint32_t block) {
  uint32_t bytes = tile.bits / 8, packed = tile.mode == Mode::vnni ? 4 / bytes : 1;
  uint32_t across = tile.mode == Mode::transposed ? tile.rows : tile.width;
  uint32_t per_lane = std::max(tile.width * tile.rows / kLanes, 1u), run = std::max(across / kLanes, 1u);
  int64_t left = s.x + block * tile.width;
  int64_t first = std::max<int64_t>(left, 0), end = std::min<int64_t>(left + tile.width, s.width / bytes);
  for (uint32_t row = 0; row < tile.rows && first < end; ++row) {
    int64_t y = s.y + row;
    if (y < 0 || y >= s.height)
      continue;
    const char *data = global_pointer(site, s.base + y * s.pitch + first * bytes, (end - first) * bytes, 1, Use::read);
    for (int64_t x = first; x < end; ++x) {
      // Packing and transposition make a new block, whose rows are then dealt to the lanes.
      uint32_t i = row / packed, j = x - left;
      if (tile.mode == Mode::transposed)
        std::swap(i, j);
      uint32_t group = (i * across + j) / run;
      uint32_t slot = (group / kLanes * run + j % run) * packed + row % packed;
      std::memcpy(warp.operand<Read>(group % kLanes).result + (block * per_lane + slot) * bytes,
                  data + (x - first) * bytes, bytes);
    }
  }
}

} // namespace

EMU_CALL(uint32_t, xe_shuffle)(uint32_t site, uint32_t value, uint32_t source) {
  std::optional<uint64_t> result = exchange(site, value, source);
  if (!result)
    fail({.kind = "illegal",
          .site = site,
          .thread = current->id,
          .text = "a shuffle needs an active lane, but names lane " + std::to_string(source)});
  return *result;
}

// As the instruction takes them, the width, the height and the pitch are each one less than their value.
EMU_CALL(void, xe_block_read)(uint32_t site, uint64_t base, int32_t width, int32_t height, int32_t pitch, int32_t x,
                              int32_t y, uint32_t bits, uint32_t tile_width, uint32_t rows, uint32_t blocks,
                              uint32_t transposed, uint32_t vnni, char *result, uint32_t result_bytes) {
  require(!(transposed && vnni), site, "at most one of transposition and VNNI", 2);
  Tile tile{transposed ? Mode::transposed : vnni ? Mode::vnni : Mode::plain, bits, tile_width, rows, blocks};
  Read read{{base, width + int64_t{1}, height + int64_t{1}, pitch + int64_t{1}, x, y}, result};
  check(site, tile, result_bytes);
  check(site, read.surface, bits / 8);
  std::memset(result, 0, result_bytes);
  gather(site, &read, [&](Warp &warp, uint64_t lanes) {
    require(std::popcount(lanes) == kLanes, site, "16 active lanes", std::popcount(lanes));
    each_lane(lanes, [&](uint32_t lane) {
      if (warp.operand<Read>(lane).surface != read.surface)
        fail({.kind = "illegal",
              .site = site,
              .thread = warp.threads[lane].id,
              .text = "a 2D block read needs the same operands in every lane"});
    });
    for (uint32_t block = 0; block < blocks; ++block)
      read_block(site, warp, read.surface, tile, block);
  });
}

// A lane holds a column of B and of the sums, and 16 bits of each row of A.
EMU_CALL(void, xe_dpas)(uint32_t site, uint32_t m, Format a_format, Format b_format, Format c_format, const void *a,
                        const void *b, void *c) {
  Fragments fragments{a, b, c};
  gather(site, &fragments, [=](Warp &warp, uint64_t lanes) {
    require_lanes(warp, lanes, ~uint64_t{0}, false);
    uint32_t run = c_format == Format::s32 ? 2 : 1, k = run * kLanes;
    Product &product = Product::sized(m, kLanes, k);
    auto sums = [&](uint32_t lane) { return [&, lane](uint32_t i) -> double & { return product.c.at(i, lane); }; };
    for (uint32_t lane = 0; lane < kLanes; ++lane) {
      Fragments &mine = warp.operand<Fragments>(lane);
      unpack(a_format, mine.a, m * run, [&](uint32_t i) -> double & { return product.a.at(i / run, lane * run + i % run); });
      unpack(b_format, mine.b, k, [&](uint32_t i) -> double & { return product.b.at(i, lane); });
      unpack(c_format, mine.c, m, sums(lane));
    }
    product.accumulate();
    for (uint32_t lane = 0; lane < kLanes; ++lane)
      pack(c_format, warp.operand<Fragments>(lane).c, m, false, sums(lane));
  });
}

} // namespace emu::xe
