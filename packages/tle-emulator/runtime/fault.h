// What went wrong, as numbers. `_faults.py` puts it into words.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "history.h"
#include "shadow.h"

namespace emu {

// An mbarrier's current phase.
struct Phase {
  uint32_t offset = 0, completions = 0;
  int64_t needed = 0, arrived = 0, promised_bytes = 0, landed_bytes = 0;

  bool complete() const { return arrived == needed && promised_bytes == landed_bytes; }
};

// Where a warp is held up: at an mbarrier, at a numbered barrier, or else in a loop.
struct Wait {
  uint64_t program;
  uint32_t thread, site;
  std::optional<Phase> phase = {};
  uint32_t barrier = kNone, needed_threads = 0, arrived_threads = 0;
  // Whether it waits for other programs, at the barrier of a cluster, a part of one, or the grid.
  bool meets = false;
};

// Programs are given by their `index`.
struct Fault {
  const char *kind;
  uint32_t site = kNone, thread = kNone;
  Use use = Use::read;
  uint64_t address = 0, size = 0;
  uint32_t other_site = kNone, other_thread = kNone;
  Use other_use = Use::read;
  std::string text = {};
  uint64_t program = 0;
  // The program whose memory is accessed, and that of the other thread. `fail` makes them `program` by default.
  std::optional<uint64_t> owner = {}, other_program = {};
  // How many programs of the launch have started.
  uint64_t started = 0;
  std::array<uint32_t, 3> grid = {};
  uint32_t arena = kNone;
  uint64_t other_address = 0;
  // The stamps of the two threads' accesses, from which `fail` works out the next three members.
  uint32_t stamp = 0, other_stamp = 0;
  bool other_is_copy = false;
  std::vector<Event> events = {}, other_events = {};
  std::unordered_map<uint32_t, uint32_t> origins = {}; // as in `History`
  std::optional<Phase> phase = {};
  std::vector<Wait> waits = {};
};

// Ends the launch, from a thread or from the scheduler.
[[noreturn]] void fail(Fault fault);

} // namespace emu
