// AMD's lane exchanges, MFMA and host calls.
#include <cmath>
#include <cstring>
#include <unordered_map>

#include "matrix.h"
#include "print.h"

namespace emu::amd {
namespace {

constexpr uint32_t kLanes = 64;

// The lane that a DPP control reads, or `kNone`.
uint32_t dpp_source(uint32_t site, uint32_t control, uint32_t lane) {
  uint32_t row = lane & ~15, column = lane % 16, count = control % 16;
  if (control < 0x100)
    return (lane & ~3) | (control >> lane % 4 * 2 & 3);
  switch (control & ~15) {
  case 0x100:
    return column + count < 16 ? lane + count : kNone;
  case 0x110:
    return column >= count ? lane - count : kNone;
  case 0x120:
    return row | (column - count) % 16;
  case 0x150:
    return row | count;
  }
  switch (control) {
  case 0x130:
    return lane + 1;
  case 0x134:
    return (lane + 1) % kLanes;
  case 0x138:
    return lane - 1;
  case 0x13C:
    return (lane - 1) % kLanes;
  case 0x140:
    return lane ^ 15;
  case 0x141:
    return lane ^ 7;
  case 0x142:
    return row - 1;
  case 0x143:
    return lane >= 32 ? 31 : kNone;
  }
  fail({.kind = "unsupported", .site = site, .text = "DPP control " + std::to_string(control)});
}

// printf is inlined into kernels as a client of this mailbox, so the emulator plays the host.
struct Host {
  static constexpr uint32_t kPackets = 64;
  struct Header {
    uint64_t next, lanes;
    uint32_t service, busy;
  };
  struct alignas(64) Signal {
    uint64_t kind, value, *mailbox, event;
  };
  struct Memory {
    Header *headers_at = headers;
    void *payloads_at = payloads;
    Signal *doorbell = &signal;
    uint64_t free = kPackets, ready = 0, index_mask = kPackets - 1;
    uint64_t mailbox = 0;
    Signal signal = {0, 0, &mailbox, 0};
    Header headers[kPackets] = {};
    alignas(64) uint64_t payloads[kPackets][kLanes][8];
    // The kernel's implicit arguments: the grid and block sizes, and at byte 80 this mailbox.
    struct {
      uint32_t grid[3];
      uint16_t block[3];
      alignas(8) char unused[56];
      Memory *host;
      char rest[168];
    } arguments = {};
  };

  std::shared_ptr<Memory> memory;
  std::unordered_map<uint64_t, std::vector<uint64_t>> messages;
  uint64_t next_message = 1;
  std::string last_error;

  static Host &get() {
    Launch &launch = current->program->launch;
    Host &host = state_of<Host>(launch.state);
    if (!host.memory) {
      Memory &memory = *(host.memory = std::shared_ptr<Memory>(new Memory));
      for (uint32_t i = 0; i + 1 < kPackets; ++i)
        memory.headers[i].next = i + 1;
      std::ranges::copy(launch.grid, memory.arguments.grid);
      std::ranges::fill(memory.arguments.block, 1);
      memory.arguments.block[0] = current->program->threads.size();
      memory.arguments.host = &memory;
      launch.regions.emplace_back(reinterpret_cast<uint64_t>(&memory), sizeof memory);
    }
    return host;
  }

  // A message is a word that picks the stream, the pattern, then the arguments, all padded to words.
  void print(const std::vector<uint64_t> &words) {
    size_t at = 1;
    auto number = [&](uint32_t) { return at < words.size() ? words[at++] : 0; };
    auto text = [&] {
      at = std::min(at, words.size());
      auto start = reinterpret_cast<const char *>(words.data() + at);
      std::string result(start, strnlen(start, 8 * (words.size() - at)));
      at += result.size() / 8 + 1;
      return result;
    };
    std::string line = format(text(), number, text);
    if (!words.empty() && words[0] & 1)
      last_error = line;
    else
      current->program->launch.output += line;
  }

  // The first word holds flags for a message's first and last part, the part's length and the message's id.
  void receive(uint64_t *payload) {
    uint64_t id = payload[0] & 1 ? next_message++ : payload[0] >> 8;
    std::vector<uint64_t> &words = messages[id];
    words.insert(words.end(), payload + 1, payload + 1 + (payload[0] >> 5 & 7));
    if (payload[0] & 2) {
      print(words);
      messages.erase(id);
    }
    payload[0] = id << 8 | (payload[0] & 0xFE);
  }
};

} // namespace

EMU_CALL(uint64_t, read_lane)(uint32_t site, uint64_t value, uint32_t source) {
  return exchange(site, value, source % kLanes).value_or(0);
}

EMU_CALL(uint64_t, read_first_lane)(uint32_t site, uint64_t value) {
  gather(site, &value, [&](Warp &warp, uint64_t lanes) {
    each_lane(lanes, [&](uint32_t lane) { warp.operand<uint64_t>(lane) = value; });
  });
  return value;
}

// Each lane sends its value to `target`, and the highest sender wins.
EMU_CALL(uint32_t, ds_permute)(uint32_t site, uint32_t value, uint32_t target) {
  std::pair<uint32_t, uint32_t> offer{value, target % kLanes};
  gather(site, &offer, [](Warp &warp, uint64_t lanes) {
    uint32_t received[kLanes] = {};
    each_lane(lanes, [&](uint32_t lane) {
      auto [sent, to] = warp.operand<decltype(offer)>(lane);
      received[to] = sent;
    });
    each_lane(lanes, [&](uint32_t lane) { warp.operand<decltype(offer)>(lane).first = received[lane]; });
  });
  return offer.first;
}

EMU_CALL(uint32_t, ds_swizzle)(uint32_t site, uint32_t value, uint32_t pattern) {
  if (pattern >= 0xC000)
    fail({.kind = "unsupported", .site = site, .text = "ds_swizzle in rotate or FFT mode"});
  uint32_t lane = current->lane;
  uint32_t source = pattern & 0x8000 ? dpp_source(site, pattern & 0xFF, lane)
                                     : (lane & 32) | (((lane & pattern) | pattern >> 5) ^ pattern >> 10) % 32;
  return exchange(site, value, source).value_or(0);
}

EMU_CALL(uint64_t, update_dpp)(uint32_t site, uint64_t old, uint64_t value, uint32_t control, uint32_t rows,
                               uint32_t banks, uint32_t zero_if_absent) {
  uint32_t lane = current->lane;
  std::optional<uint64_t> result = exchange(site, value, dpp_source(site, control, lane));
  bool enabled = rows >> lane / 16 & banks >> lane % 16 / 4 & 1;
  return enabled ? result.value_or(zero_if_absent ? 0 : old) : old;
}

// Multiplies `blocks` pairs of square tiles. Groups of `1 << broadcast` blocks share the A of block `chosen`.
EMU_CALL(void, mfma)(uint32_t site, uint32_t size, uint32_t k, uint32_t blocks, Format a_format, Format b_format,
                     Format c_format, uint32_t broadcast, uint32_t chosen, const void *a, const void *b, void *c) {
  Fragments fragments{a, b, c};
  gather(site, &fragments, [=](Warp &warp, uint64_t lanes) {
    require_lanes(warp, lanes, ~uint64_t{0}, false);
    Product &product = Product::sized(size, size, k);
    uint32_t span = kLanes / blocks, groups = span / size, depth = k / groups, results = size / groups;
    for (uint32_t block = 0; block < blocks; ++block) {
      uint32_t a_block = broadcast ? ((block >> broadcast << broadcast) + chosen) % blocks : block;
      auto accumulator = [&](uint32_t lane) {
        return [&, group = lane / size, column = lane % size](uint32_t i) -> double & {
          return product.c.at(c_format == Format::f64 ? i * groups + group : (i / 4 * groups + group) * 4 + i % 4,
                              column);
        };
      };
      for (uint32_t lane = 0; lane < span; ++lane) {
        uint32_t index = lane % size, start = lane / size * depth;
        Fragments &mine = warp.operand<Fragments>(block * span + lane);
        unpack(a_format, warp.operand<Fragments>(a_block * span + lane).a, depth,
               [&](uint32_t i) -> double & { return product.a.at(index, start + i); });
        unpack(b_format, mine.b, depth, [&](uint32_t i) -> double & { return product.b.at(start + i, index); });
        unpack(c_format, mine.c, results, accumulator(lane));
      }
      product.accumulate();
      for (uint32_t lane = 0; lane < span; ++lane)
        pack(c_format, warp.operand<Fragments>(block * span + lane).c, results, false, accumulator(lane));
    }
  });
}

// 53 bits of 2/pi, chosen by `segment` and by the size of `value`. `digits` has 1280, the first on top.
EMU_CALL(double, trig_preop)(double value, uint32_t segment, const uint64_t *digits) {
  int exponent = std::bit_cast<uint64_t>(value) >> 52 & 0x7FF;
  int shift = segment % 32 * 53 + std::max(exponent - 1077, 0);
  uint64_t bits = 0;
  for (int i = shift; i < shift + 53; ++i)
    bits = bits << 1 | (i < 1280 && digits[i / 64] >> (63 - i % 64) & 1);
  return std::ldexp(double(bits), -53 - shift + (exponent >= 1968 ? 128 : 0));
}

EMU_CALL(void *, implicit_arguments)() { return &Host::get().memory->arguments; }

EMU_CALL(void, serve_host_calls)() {
  Host &host = Host::get();
  Host::Memory &memory = *host.memory;
  for (uint32_t served = 0; memory.ready && served < Host::kPackets; ++served) {
    uint64_t packet = memory.ready % Host::kPackets;
    Host::Header &header = memory.headers[packet];
    each_lane(header.lanes, [&](uint32_t lane) { host.receive(memory.payloads[packet][lane]); });
    memory.ready = header.next;
    header.busy = 0;
  }
}

// A failed assertion has written its message to the error stream before it traps.
EMU_CALL(void, amd_trap)(uint32_t site) {
  const std::string &message = Host::get().last_error;
  fail({.kind = message.empty() ? "trap" : "assertion", .site = site, .text = message});
}

// Only the lanes that failed reach the barrier that Triton puts before the trap.
EMU_CALL(void, amd_before_barrier)(uint32_t site) {
  if (current->program->launch.state.has_value() && !Host::get().last_error.empty())
    tle_emulator_amd_trap(site);
}

} // namespace emu::amd
