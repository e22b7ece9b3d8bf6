#include "fiber.h"

#include <algorithm>
#include <new>
#include <sys/mman.h>

// ucontext makes a system call at each switch, and a softmax switches millions of times.
asm(R"(
  .pushsection .text
  .globl tle_emulator_switch
  .hidden tle_emulator_switch
  .type tle_emulator_switch, @function
tle_emulator_switch:
  pushq %rbp
  pushq %rbx
  pushq %r12
  pushq %r13
  pushq %r14
  pushq %r15
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  popq %r15
  popq %r14
  popq %r13
  popq %r12
  popq %rbx
  popq %rbp
  ret
  .size tle_emulator_switch, .-tle_emulator_switch
  .popsection
)");

namespace emu {

constexpr size_t kPage = 4096;
constexpr size_t kSavedRegisters = 6;
// Stacks a whole number of pages apart would all compete for the same cache sets.
constexpr size_t kStagger = 7 * 64;

Stacks::Stacks(size_t count, size_t bytes)
    : stride_((bytes / kPage + 1) * kPage + kStagger), total_(count * stride_) {
  void *memory =
      mmap(nullptr, total_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED)
    throw std::bad_alloc();
  madvise(memory, total_, MADV_NOHUGEPAGE);
  base_ = static_cast<char *>(memory);
}

Stacks::~Stacks() { munmap(base_, total_); }

void *Stacks::prepare(size_t index, void (*entry)()) {
  auto top = reinterpret_cast<void **>(base_ + (index + 1) * stride_);
  top[-1] = nullptr;
  top[-2] = reinterpret_cast<void *>(entry);
  return top - 2 - kSavedRegisters;
}

bool Stacks::holds(size_t index, size_t address, size_t size) const {
  size_t offset = address - reinterpret_cast<size_t>(base_ + index * stride_);
  return offset < stride_ && size <= stride_ - offset;
}

} // namespace emu
