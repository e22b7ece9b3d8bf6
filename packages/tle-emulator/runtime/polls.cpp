#include "polls.h"

#include "machine.h"

namespace emu {
namespace {

const char *bytes_at(uint64_t tagged) { return reinterpret_cast<const char *>(untagged(tagged)); }

uint32_t number_of(const Program &program) { return program.index + 1; }

// Faults on a byte that another program has written: since it was `seen`, if that is given.
void require_own(Program &program, uint32_t site, uint32_t thread, uint64_t tagged, uint64_t size, const char *seen) {
  const char *bytes = bytes_at(tagged);
  for (uint64_t i = 0; i < size; ++i) {
    Writers::Writer writer = program.launch.writers.find(reinterpret_cast<uint64_t>(bytes + i));
    if (!writer.program || writer.program == number_of(program) || (seen && seen[i] == bytes[i]))
      continue;
    current = &program.threads[thread];
    fail({.kind = "cached_poll", .site = site, .address = tagged + i, .other_site = writer.site});
  }
}

} // namespace

void check_poll(uint32_t site, uint64_t tagged, uint64_t size) {
  Program &program = *current->program;
  bool certain = program.launch.kernel.sites[site].poll == Poll::certain;
  if (!program.launch.sanitize || !(certain || program.cluster.summing))
    return;
  program.launch.writers.recording = true;
  // Programs start in order, so the write has usually come first. On a GPU it need not have.
  if (certain)
    require_own(program, site, current->id, tagged, size, nullptr);
  auto [line, first] = program.cached_lines.try_emplace({site, tagged});
  if (!first && line->second.bytes.size() == size)
    require_own(program, site, current->id, tagged, size, line->second.bytes.data());
  line->second = {current->id, {bytes_at(tagged), size}};
}

void record_write(uint32_t site, const char *target, const void *data, uint32_t size) {
  Program &program = *current->program;
  if (!program.launch.writers.recording)
    return;
  for (uint32_t i = 0; i < size; ++i)
    if (target[i] != static_cast<const char *>(data)[i])
      program.launch.writers[reinterpret_cast<uint64_t>(target + i)] = {number_of(program), site};
}

void blame_hoisted_poll(Program &program) {
  for (auto &[key, line] : program.cached_lines)
    if (auto [site, tagged] = key; program.launch.kernel.sites[site].poll == Poll::certain)
      require_own(program, site, line.thread, tagged, line.bytes.size(), line.bytes.data());
}

// Called where the kernel acquires at the scope of the device, which invalidates the cache.
EMU_CALL(void, invalidate)() { current->program->cached_lines.clear(); }

} // namespace emu
