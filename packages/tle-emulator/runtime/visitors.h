// The accesses that other programs of a cluster have made to one program's shared memory.
//
// They are kept apart from the program's own, so that `Shadow` stays small and fast without clusters.
#pragma once

#include <vector>

#include "shadow.h"

namespace emu {

struct Visit {
  Record record;
  uint32_t rank;
  Use use;
  uint8_t bytes = 0; // a bit for each byte of the word
};

class Visitors {
public:
  // Faults if an access by the program of `rank`, which may be the owner, races with a visit.
  void check(const Access &access, uint32_t rank, uint32_t offset, uint32_t size, const char *before,
             const char *after) const;
  void remember(const Access &access, uint32_t rank, uint32_t offset, uint32_t size);
  // Drops the visits that a write of the owner, whose rank this is, has replaced.
  void overwrite(const Access &access, uint32_t rank, uint32_t offset, uint32_t size);
  // Faults on a visitor's write that no proxy fence has made visible to this access of the owner's engine.
  void require_fenced(const Access &access, uint32_t offset, uint32_t size) const;
  bool wrote(uint32_t offset, uint32_t size) const;

private:
  struct Word {
    // Those that a later access could race with, without also racing with another of them.
    std::vector<Visit> visits;
    uint8_t written = 0;
  };

  template <class Action> void each_overlap(uint32_t offset, uint32_t size, Action action) const;

  std::vector<Word> words_;
};

} // namespace emu
