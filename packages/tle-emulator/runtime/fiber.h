// Stacks for GPU threads, and the switch between them.
#pragma once

#include <cstddef>

// Saves the caller's stack pointer in `from` and continues where `to` left off.
extern "C" void tle_emulator_switch(void **from, void *to);

namespace emu {

class Stacks {
public:
  Stacks(size_t count, size_t bytes);
  Stacks(const Stacks &) = delete;
  ~Stacks();

  // Returns a stack pointer that starts `entry` when switched to. `entry` must not return.
  void *prepare(size_t index, void (*entry)());
  bool holds(size_t index, size_t address, size_t size) const;

private:
  size_t stride_, total_;
  char *base_;
};

} // namespace emu
