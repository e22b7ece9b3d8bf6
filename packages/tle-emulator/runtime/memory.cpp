#include "memory.h"

#include <cstring>

namespace emu {
namespace {

constexpr uint64_t kTagUnit = uint64_t{1} << kTagShift;

bool inside(Range range, uint64_t address, uint64_t size) {
  uint64_t offset = address - range.first;
  return offset < range.second && size <= range.second - offset;
}

bool is_shared(uint64_t address) { return address - kSharedBase < kSharedBase; }

// Threads take the same arm of a branch, so at a merged site all must stay in the buffers of one choice.
// That finds an overrun into the other arm's buffer, unless every thread overruns.
void require_one_choice(uint32_t site, uint64_t excluded, uint32_t offset, Use use) {
  Program &program = *current->program;
  // A masked thread may skip a visit, so the callers and the loop count are needed to name an execution too.
  std::vector<uint32_t> execution(current->path, current->path + current->depth);
  execution.insert(execution.end(), {site, current->iterations, program.visits[{site, current->id}]++});
  Choice &choice = program.executions[execution];
  if (!(excluded & ~choice.excluded))
    return;
  if (size_t(std::popcount(choice.excluded | excluded)) == program.launch.kernel.sites[site].choices.size())
    fail({.kind = "shared_choice",
          .site = site,
          .use = use,
          .address = offset,
          .other_thread = choice.thread,
          .other_address = choice.offset});
  choice = {choice.excluded | excluded, current->id, offset};
}

bool within_buffers(uint32_t site, uint32_t offset, uint32_t size, Use use) {
  const Program &program = *current->program;
  const Bounds &bounds = program.launch.kernel.sites[site];
  uint32_t relative = offset - program.arena;
  if (!bounds.certain && relative >= program.launch.kernel.arena_bytes)
    return true;
  bool within = false;
  uint64_t excluded = 0;
  for (size_t i = 0; i < bounds.choices.size(); ++i)
    if (std::ranges::any_of(bounds.choices[i], [&](Range buffer) { return inside(buffer, relative, size); }))
      within = true;
    else if (i < 64)
      excluded |= uint64_t{1} << i;
  if (within && bounds.choices.size() > 1)
    require_one_choice(site, excluded, offset, use);
  return within;
}

// For a pointer that came through an integer, or that is not to a tensor at all.
bool known_memory(Launch &launch, uint64_t address, uint64_t size) {
  auto holds = [&](Range region) { return inside(region, address, size); };
  if (current->program->stacks.holds(current->id, address, size) || std::ranges::any_of(launch.regions, holds))
    return true;
  std::optional<Range> found;
  on_host([&] { found = launch.locate(address); });
  if (found)
    launch.regions.push_back(*found);
  return found && holds(*found);
}

Access access_now(Use use, uint32_t site) {
  const Warp &warp = *current->warp;
  return {use, {warp.clock[warp.index], current->id, site}, warp.clock};
}

void write(const Access &access, Span span, const void *data) {
  Program &program = *current->program;
  char *target = program.shared.data() + span.offset;
  auto source = static_cast<const char *>(data);
  if (program.launch.sanitize)
    program.shadow.check(access, span.offset, span.size, target, source);
  if (program.summing)
    for (uint32_t i = 0; i < span.size; ++i)
      program.shared_sum += (source[i] - target[i]) * std::rotl(0x9E3779B97F4A7C15 * (span.offset + i + 1), 29);
  std::memmove(target, source, span.size);
}

} // namespace

uint32_t shared_offset(uint32_t site, uint32_t address, uint32_t size, uint32_t align, Use use) {
  const Program &program = *current->program;
  const Bounds &bounds = program.launch.kernel.sites[site];
  uint32_t offset = address - kSharedBase;
  bool per_buffer = !bounds.choices.empty() && program.arena != kNone && program.launch.sanitize;
  if (!inside({0, program.shared.size()}, offset, size) ||
      (per_buffer && !within_buffers(site, offset, size, use))) [[unlikely]]
    fail({.kind = "shared_bounds", .site = site, .use = use, .address = offset, .size = size});
  if (offset & (align - 1)) [[unlikely]]
    fail({.kind = "shared_alignment", .site = site, .use = use, .address = offset, .size = align});
  return offset;
}

char *global_pointer(uint32_t site, uint64_t tagged, uint64_t size, uint32_t align, Use use) {
  Launch &launch = current->program->launch;
  uint64_t tag = tagged >> kTagShift, address = tagged & (kTagUnit - 1);
  bool valid = tag ? tag <= launch.regions.size() && inside(launch.regions[tag - 1], address, size)
                   : known_memory(launch, address, size);
  if (!valid) [[unlikely]]
    fail({.kind = "global_bounds", .site = site, .use = use, .address = tagged, .size = size});
  if (address & (align - 1)) [[unlikely]]
    fail({.kind = "global_alignment", .site = site, .use = use, .address = tagged, .size = align});
  ++launch.steps;
  if (launch.kernel.sites[site].poll != Poll::none && (use == Use::read || use == Use::atomic_read)) [[unlikely]]
    check_poll(site, tagged, size);
  return reinterpret_cast<char *>(address);
}

const char *read_shared(Span span, Use use) {
  Program &program = *current->program;
  if (program.launch.sanitize)
    program.shadow.check(access_now(use, span.site), span.offset, span.size, nullptr, nullptr);
  return program.shared.data() + span.offset;
}

void write_shared(Span span, const void *data, Use use) { write(access_now(use, span.site), span, data); }

void start_copy(Span span, const void *data) {
  // Checked as the thread's own write, whose order it inherits, and then handed to the engine.
  Program &program = *current->program;
  write_shared(span, data);
  if (program.launch.sanitize)
    program.shadow.take_off(span.offset, span.size, span.site);
  ++program.copies_in_flight;
}

void finish_copy(Span span, uint32_t thread, uint32_t stamp) {
  Program &program = *current->program;
  if (program.launch.sanitize)
    program.shadow.land(span.offset, span.size, {stamp, thread, span.site});
  --program.copies_in_flight;
}

const char *load_shared(uint32_t site, uint32_t address, uint32_t size, uint32_t align, Use use) {
  uint32_t offset = shared_offset(site, address, size, align, use);
  Launch &launch = current->program->launch;
  ++launch.steps;
  launch.banks.note(site, current->lane, offset, size);
  return read_shared({offset, size, site}, use);
}

void store_shared(uint32_t site, uint32_t address, uint32_t size, uint32_t align, const void *data, Use use) {
  uint32_t offset = shared_offset(site, address, size, align, use);
  Launch &launch = current->program->launch;
  ++launch.steps;
  launch.banks.note(site, current->lane, offset, size);
  write_shared({offset, size, site}, data, use);
}

void enqueue(Channel channel, Span span) { current->queues[size_t(channel)].spans.push_back(span); }

void commit(Channel channel) {
  Queue &queue = current->queues[size_t(channel)];
  queue.groups.emplace_back(queue.spans.size(), current->warp->clock);
}

void drain(Channel channel, uint32_t keep) {
  Program &program = *current->program;
  Queue &queue = current->queues[size_t(channel)];
  if (queue.groups.size() <= keep)
    return;
  size_t done = 0;
  for (auto &[end, clock] : std::span(queue.groups).first(queue.groups.size() - keep))
    for (; done < end; ++done) {
      Span span = queue.spans[done];
      Record now = access_now(Use::read, span.site).record;
      if (channel == Channel::copies_in)
        finish_copy(span, now.thread, now.stamp);
      else if (program.launch.sanitize)
        // The read lasted until now, yet it comes after only what preceded its commit.
        program.shadow.check({Use::read, now, clock}, span.offset, span.size, nullptr, nullptr);
    }
  queue.spans.erase(queue.spans.begin(), queue.spans.begin() + done);
  queue.groups.erase(queue.groups.begin(), queue.groups.end() - keep);
  for (auto &group : queue.groups)
    group.first -= done;
}

// The calls below take `shared` for a pointer known to be shared; any other is told by its address.

EMU_CALL(const char *, load)(uint32_t site, uint64_t address, uint32_t shared, uint32_t size, uint32_t align,
                             Use use) {
  if (shared || is_shared(address))
    return load_shared(site, address, size, align, use);
  return global_pointer(site, address, size, align, use);
}

EMU_CALL(void, store)(uint32_t site, uint64_t address, uint32_t shared, uint32_t size, uint32_t align, Use use,
                      const void *data) {
  if (shared || is_shared(address))
    return store_shared(site, address, size, align, data, use);
  char *target = global_pointer(site, address, size, align, use);
  Program &program = *current->program;
  program.launch.changes += !program.summing || std::memcmp(target, data, size);
  record_write(site, target, data, size);
  std::memmove(target, data, size);
}

// The second half of an atomic, whose `load` has checked the address.
EMU_CALL(void, update)(uint32_t site, uint64_t address, uint32_t shared, uint32_t size, const void *data) {
  if (shared || is_shared(address))
    return write_shared({uint32_t(address) - kSharedBase, size, site}, data, Use::atomic_write);
  auto target = reinterpret_cast<char *>(address & (kTagUnit - 1));
  current->program->launch.changes += std::memcmp(target, data, size) != 0;
  record_write(site, target, data, size);
  std::memcpy(target, data, size);
}

EMU_CALL(void, fill)(uint32_t site, uint64_t address, uint32_t shared, uint32_t size, uint32_t byte) {
  char chunk[16];
  std::memset(chunk, byte, sizeof chunk);
  for (uint32_t at = 0; at < size; at += sizeof chunk)
    tle_emulator_store(site, address + at, shared, std::min<uint32_t>(sizeof chunk, size - at), 1, Use::write, chunk);
}

EMU_CALL(void, skip)(uint32_t site) { current->program->launch.banks.note(site, current->lane, 0, 0); }
EMU_CALL(void, arena)(uint32_t address) { current->program->arena = address - kSharedBase; }
EMU_CALL(void, commit)(Channel channel) { commit(channel); }
EMU_CALL(void, drain)(Channel channel, uint32_t keep) { drain(channel, keep); }

} // namespace emu
