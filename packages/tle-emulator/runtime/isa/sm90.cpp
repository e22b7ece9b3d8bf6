// Hopper's tensor copies, proxy fence and wgmma.
#include <cmath>
#include <cstring>

#include "mbarrier.h"
#include "shared_matrix.h"
#include "warp_matrix.h"

namespace emu::nvidia {
namespace {

// The 128 bytes of a descriptor are opaque to kernels. `_isa/tensor_map.py` writes this layout.
struct TensorMap {
  uint64_t address, strides[4];
  uint32_t shape[5], box[5], steps[5];
  uint32_t last_axis, type, swizzle, fill, interleave;
};

enum Type : uint32_t { u8, u16, u32, s32, u64, s64, f16, f32, f32_ftz, f64, bf16, tf32, tf32_ftz, types };
constexpr uint32_t kTypeBytes[types] = {1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4};
constexpr uint32_t kMaxBox = 256;

TensorMap read_map(uint32_t site, uint64_t address, uint32_t rank) {
  TensorMap map;
  std::memcpy(&map, global_pointer(site, address, 128, 64, Use::read), sizeof map);
  bool valid = map.last_axis + 1 == rank && map.type < types && map.swizzle < 4 && !map.interleave;
  for (uint32_t axis = 0; valid && axis < rank; ++axis)
    valid = map.box[axis] - 1 < kMaxBox && map.steps[axis] == 1;
  if (!valid || map.box[0] * kTypeBytes[map.type] % kChunk)
    fail({.kind = "unsupported", .site = site, .text = "a tensor copy whose descriptor is not a plain tiled one"});
  uint64_t bits = map.address;
  for (uint32_t axis = 1; axis < rank; ++axis)
    bits |= map.strides[axis - 1];
  if (bits % kChunk)
    fail({.kind = "descriptor_alignment", .site = site, .address = map.address});
  return map;
}

// Calls `visit(span, address, bytes)` for each chunk of the box; only its first `bytes` lie in the tensor.
template <class Visit>
void each_chunk(uint32_t site, const TensorMap &map, const int32_t *origin, uint32_t shared, Use use, Visit visit) {
  int64_t element = kTypeBytes[map.type], row_bytes = map.box[0] * element;
  if (origin[0] * element % kChunk)
    fail({.kind = "descriptor_alignment", .site = site, .address = map.address});
  shared_offset(site, shared, kChunk, 128, use);
  uint64_t rows = 1;
  for (uint32_t axis = 1; axis <= map.last_axis; ++axis)
    rows *= map.box[axis];
  for (uint64_t row = 0; row < rows; ++row) {
    uint64_t start = map.address, rest = row;
    bool inside = true;
    for (uint32_t axis = 1; axis <= map.last_axis; rest /= map.box[axis++]) {
      int64_t index = origin[axis] + int64_t(rest % map.box[axis]);
      inside &= index >= 0 && index < map.shape[axis];
      start += index * map.strides[axis - 1];
    }
    for (int64_t at = origin[0] * element, end = at + row_bytes; at < end; at += kChunk, shared += kChunk) {
      uint32_t bytes = inside && at >= 0 ? std::clamp<int64_t>(map.shape[0] * element - at, 0, kChunk) : 0;
      visit(Span{shared_offset(site, swizzle(shared, map.swizzle), kChunk, kChunk, use), kChunk, site}, start + at,
            bytes);
    }
  }
}

enum class Store : uint32_t { plain, add, min, max, bit_and, bit_or, bit_xor };

template <class T> T reduce(Store store, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return store == Store::add ? a + b : store == Store::min ? std::fmin(a, b) : std::fmax(a, b);
  } else {
    const T results[] = {b, T(uint64_t(a) + b), std::min(a, b), std::max(a, b), T(a & b), T(a | b), T(a ^ b)};
    return results[size_t(store)];
  }
}

template <class T> void reduce_integer(Store store, char *target, const char *source) {
  T a, b;
  std::memcpy(&a, target, sizeof a);
  std::memcpy(&b, source, sizeof b);
  a = reduce(store, a, b);
  std::memcpy(target, &a, sizeof a);
}

void reduce_element(Store store, uint32_t type, char *target, const char *source) {
  constexpr decltype(&reduce_integer<int>) integers[] = {reduce_integer<uint8_t>,  reduce_integer<uint16_t>,
                                                         reduce_integer<uint32_t>, reduce_integer<int32_t>,
                                                         reduce_integer<uint64_t>, reduce_integer<int64_t>};
  if (type < f16)
    return integers[type](store, target, source);
  Format format = type == f16 ? Format::f16 : type == bf16 ? Format::bf16 : type == f64 ? Format::f64 : Format::f32;
  double a, b;
  decode(format, target, 1, &a);
  decode(format, source, 1, &b);
  a = reduce(store, a, b);
  encode(format, &a, 1, target);
}

} // namespace

// Covers the warp's own writes so far, and all that it has synchronised with.
EMU_CALL(void, proxy_fence)(uint32_t site) {
  gather_unhindered(site, nullptr, [](Warp &warp, uint64_t) {
    Clock &clock = warp.clock;
    clock.fence();
    std::ranges::for_each(clock.cluster.programs, &ProgramClock::fence);
    clock.fenced[warp.index] = ++warp.now;
  });
}

EMU_CALL(void, tensor_load)(uint32_t site, uint32_t shared, uint64_t descriptor, uint32_t rank, const int32_t *origin,
                            uint32_t barrier_address) {
  TensorMap map = read_map(site, descriptor, rank);
  // The site's buffers are those of the data, so the mbarrier is not held to them.
  Mbarrier &barrier = Mbarrier::at(site, barrier_address - kSharedBase);
  Record copy = barrier.add_copy(site);
  uint32_t landed = 0;
  each_chunk(site, map, origin, shared, Use::write, [&](Span span, uint64_t source, uint32_t bytes) {
    uint32_t data[kChunk / 4];
    std::fill_n(data, kChunk / 4, map.fill ? 0x7FF77FF7 : 0); // a NaN in every float type
    if (bytes)
      std::memcpy(data, read_global(site, source, bytes, 1), bytes);
    if (map.type >= tf32)
      for (uint32_t &word : data) {
        double value = std::bit_cast<float>(word);
        encode(Format::tf32, &value, 1, &word);
      }
    write_as_copy(span, data, copy);
    landed += kChunk;
  });
  barrier.land(site, landed);
}

EMU_CALL(void, tensor_store)(uint32_t site, uint32_t shared, uint64_t descriptor, uint32_t rank, const int32_t *origin,
                             Store store) {
  TensorMap map = read_map(site, descriptor, rank);
  each_chunk(site, map, origin, shared, Use::read, [&](Span span, uint64_t address, uint32_t bytes) {
    if (!(span.size = bytes))
      return;
    char *target = global_pointer(site, address, bytes, 1, Use::write), data[kChunk];
    const char *source = start_read(Channel::copies_out, span);
    std::memcpy(data, store == Store::plain ? source : target, bytes);
    for (uint32_t at = 0; store != Store::plain && at < bytes; at += kTypeBytes[map.type])
      reduce_element(store, map.type, data + at, source + at);
    if (Cohort *cohort = current->program->cluster.cohort.get())
      cohort->write(site, address, bytes, store == Store::plain ? Use::write : Use::atomic_write, data);
    std::memcpy(target, data, bytes);
  });
  end_reads(Channel::copies_out);
  ++current->program->launch.changes;
}

EMU_CALL(void, tensor_map_publish)(uint32_t site, uint64_t target, uint32_t source) {
  gather(site, nullptr, [=](Warp &warp, uint64_t lanes) {
    require_lanes(warp, lanes, kWholeWarp, false);
    warp.synchronise();
    Span span{shared_offset(site, source, 128, 128, Use::read), 128, site};
    std::memcpy(global_pointer(site, target, 128, 128, Use::write), read_shared(span), 128);
    warp.synchronise();
  });
}

// Each warp of the group computes its own 16 rows. `a` is null when A is in shared memory.
EMU_CALL(void, wgmma)(uint32_t site, uint32_t n, uint32_t k, Format a_format, Format b_format, Format c_format,
                      uint32_t saturate, const void *a, uint64_t a_descriptor, uint64_t b_descriptor, void *c,
                      uint32_t keep_c, int32_t sign, uint32_t a_transposed, uint32_t b_transposed) {
  Fragments fragments{a, nullptr, c};
  gather(site, &fragments, [&](Warp &warp, uint64_t lanes) {
    require_lanes(warp, lanes, kWholeWarp, false);
    Product &product = Product::sized(16, n, k);
    if (a)
      unpack_a(warp, a_format, product.a);
    else
      read_operand(site, a_descriptor, a_format, a_transposed, warp.index % 4 * 16, 16, k,
                   [&](uint32_t row, uint32_t depth) -> double & { return product.a.at(row, depth); });
    read_operand(site, b_descriptor, b_format, b_transposed, 0, n, k,
                 [&](uint32_t column, uint32_t depth) -> double & { return product.b.at(depth, column); });
    end_reads(Channel::matrix);
    for (double &value : product.a.values)
      value *= sign;
    if (keep_c)
      unpack_c(warp, c_format, product.c);
    else
      std::ranges::fill(product.c.values, 0);
    product.accumulate();
    pack_c(warp, c_format, product.c, saturate);
  });
}

EMU_CALL(void, wgmma_commit)() { commit(Channel::matrix); }

// Every lane counts groups, but only the first holds the warp's reads.
EMU_CALL(void, wgmma_wait)(uint32_t site, uint32_t keep) {
  gather(site, nullptr, [keep](Warp &warp, uint64_t lanes) {
    require_lanes(warp, lanes, kWholeWarp, false);
    for (Thread &thread : warp.threads) {
      current = &thread;
      drain(Channel::matrix, keep);
    }
    warp.synchronise();
  });
}

// Names the wgmma just started at `site`: the number of its group, above the site. See `_llvm/results.py`.
EMU_CALL(uint64_t, ticket)(uint32_t site) {
  const Queue &queue = current->queues[size_t(Channel::matrix)];
  return uint64_t{queue.finished_groups + queue.groups.size() + 1} << 32 | site;
}

// A use before the commit passes. Triton adds up fp8 products so, and leaves the wait to the assembler.
EMU_CALL(void, redeem)(uint32_t site, uint64_t ticket) {
  const Queue &queue = current->queues[size_t(Channel::matrix)];
  uint32_t group = ticket >> 32;
  bool running = group > queue.finished_groups && group <= queue.finished_groups + queue.groups.size();
  if (running && current->program->launch.sanitize)
    fail({.kind = "early_result", .site = site, .other_site = uint32_t(ticket)});
}

} // namespace emu::nvidia
