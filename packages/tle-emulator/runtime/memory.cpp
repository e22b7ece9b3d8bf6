#include "memory.h"

#include <cstring>

#include "cluster.h"

namespace emu {
namespace {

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
  current->latest_stamp = warp.now;
  return {use, {warp.now, current->id, site}, warp.clock};
}

inline void put(Program &owner, Span span, const char *source) {
  char *target = owner.shared.data() + span.offset;
  if (Cluster &cluster = owner.cluster; cluster.summing)
    for (uint64_t i = 0, at = owner.rank * kSharedBase + span.offset; i < span.size; ++i)
      cluster.shared_sum += (source[i] - target[i]) * std::rotl(0x9E3779B97F4A7C15 * (at + i + 1), 29);
  std::memmove(target, source, span.size);
}

void write(const Access &access, Span span, const void *data) {
  Program &program = *current->program;
  char *target = program.shared.data() + span.offset;
  auto source = static_cast<const char *>(data);
  if (program.launch.sanitize)
    program.shadow.check(access, span.offset, span.size, target, source);
  put(program, span, source);
}

// An access to another program's shared memory, which is a write if there is `data`. Returns the bytes.
[[gnu::noinline]] const char *visit(Program &owner, Span span, Use use, const void *data) {
  char *bytes = owner.shared.data() + span.offset;
  auto source = static_cast<const char *>(data);
  if (owner.launch.sanitize) {
    Access access = access_now(use, span.site);
    access.owner = owner.index;
    Sighting sighting{{access.record, current->program->rank, use}, span.offset};
    require_started(owner, sighting);
    require_alive(owner, sighting);
    owner.shadow.check_visit(access, owner.rank, span.offset, span.size, bytes, source);
  }
  if (source)
    put(owner, span, source);
  return bytes;
}

// One lane's part of a warp-wide request to a `shared::cluster` address. It is a write if there is `data`.
[[gnu::noinline]] const char *access_cluster(uint32_t site, uint32_t address, uint32_t size, uint32_t align, Use use,
                                             const void *data) {
  auto [owner, local] = locate_in_cluster(site, address, use);
  if (&owner == current->program) {
    if (!data)
      return load_shared(site, local, size, align, use);
    store_shared(site, local, size, align, data, use);
    return nullptr;
  }
  uint32_t offset = shared_offset(site, local, size, align, use, owner);
  ++owner.launch.steps;
  owner.launch.banks.note(site, current->lane, offset, size);
  return visit(owner, {offset, size, site}, use, data);
}

Queue &queue_of(Channel channel) { return current->queues[size_t(channel)]; }

// Ends the first `count` copies of the thread.
void land_copies(size_t count, Record record) {
  Program &program = *current->program;
  if (program.launch.sanitize)
    for (Span span : std::span(queue_of(Channel::copies_in).spans).first(count))
      program.shadow.land(span.offset, span.size, {record.stamp, record.thread, span.site});
  program.copies_in_flight -= count;
}

// Ends the first `count` reads. Each lasted until now, yet comes after only what preceded its instruction.
void finish_reads(const Queue &queue, size_t count) {
  size_t done = 0;
  for (auto &[end, clock] : queue.reads)
    for (; done < std::min(end, count); ++done) {
      Span span = queue.spans[done];
      Access read{Use::read, access_now(Use::read, span.site).record, clock};
      current->program->shadow.check(read, span.offset, span.size, nullptr, nullptr);
    }
}

void drop_spans(Queue &queue, size_t count) {
  queue.spans.erase(queue.spans.begin(), queue.spans.begin() + count);
  for (size_t &end : queue.groups)
    end -= std::min(end, count);
  std::erase_if(queue.reads, [count](const auto &read) { return read.first <= count; });
  for (auto &read : queue.reads)
    read.first -= count;
}

} // namespace

uint32_t shared_offset(uint32_t site, uint32_t address, uint32_t size, uint32_t align, Use use, const Program &owner) {
  const Program &program = *current->program;
  const Bounds &bounds = program.launch.kernel.sites[site];
  uint32_t offset = address - kSharedBase;
  bool per_buffer = !bounds.choices.empty() && program.arena != kNone && program.launch.sanitize;
  if (!inside({0, program.shared.size()}, offset, size) ||
      (per_buffer && !within_buffers(site, offset, size, use))) [[unlikely]]
    fail({.kind = "shared_bounds", .site = site, .use = use, .address = offset, .size = size, .owner = owner.index});
  if (offset & (align - 1)) [[unlikely]]
    fail(
        {.kind = "shared_alignment", .site = site, .use = use, .address = offset, .size = align, .owner = owner.index});
  return offset;
}

char *global_pointer(uint32_t site, uint64_t tagged, uint64_t size, uint32_t align, Use use) {
  Launch &launch = current->program->launch;
  uint64_t tag = tagged >> kTagShift, address = untagged(tagged);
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

const char *read_global(uint32_t site, uint64_t address, uint32_t size, uint32_t align, Use use) {
  const char *bytes = global_pointer(site, address, size, align, use);
  if (Cohort *cohort = current->program->cluster.cohort.get()) [[unlikely]]
    cohort->read(site, address, size, use);
  return bytes;
}

const char *read_shared(Span span, Use use) {
  Program &program = *current->program;
  if (program.launch.sanitize)
    program.shadow.check(access_now(use, span.site), span.offset, span.size, nullptr, nullptr);
  return program.shared.data() + span.offset;
}

void write_shared(Span span, const void *data, Use use) { write(access_now(use, span.site), span, data); }

void write_as_copy(Span span, const void *data, Record copy) {
  write_shared(span, data);
  if (Program &program = *current->program; program.launch.sanitize)
    program.shadow.take_off(span.offset, span.size, copy);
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

void start_copy(Span span, const void *data) {
  write_as_copy(span, data, {kInFlight, current->id, span.site});
  queue_of(Channel::copies_in).spans.push_back(span);
  ++current->program->copies_in_flight;
}

void hand_over_copies(Record record) {
  Queue &queue = queue_of(Channel::copies_in);
  land_copies(queue.spans.size(), record);
  drop_spans(queue, queue.spans.size());
  current->handed_over[engine_agent(record.thread)] = record.stamp + 1;
}

const char *start_read(Channel channel, Span span) {
  Program &program = *current->program;
  const char *bytes = read_shared(span);
  if (program.launch.sanitize) {
    program.shadow.require_fenced(access_now(Use::read, span.site), span.offset, span.size);
    queue_of(channel).spans.push_back(span);
  }
  return bytes;
}

void end_reads(Channel channel) {
  if (Queue &queue = queue_of(channel); !queue.spans.empty())
    queue.reads.emplace_back(queue.spans.size(), current->warp->clock);
}

void commit(Channel channel) { queue_of(channel).groups.push_back(queue_of(channel).spans.size()); }

void drain(Channel channel, uint32_t keep) {
  Queue &queue = queue_of(channel);
  if (queue.groups.size() <= keep)
    return;
  size_t groups = queue.groups.size() - keep, spans = queue.groups[groups - 1];
  if (channel == Channel::copies_in) {
    land_copies(spans, access_now(Use::write, 0).record);
    // The groups of copies that were handed over are forgotten, so any wait counts as one for them all.
    for (auto [agent, stamp] : current->handed_over)
      current->warp->clock.learn(agent, stamp);
  } else {
    finish_reads(queue, spans);
  }
  queue.groups.erase(queue.groups.begin(), queue.groups.begin() + groups);
  queue.finished_groups += groups;
  drop_spans(queue, spans);
}

void abandon_reads(Program &program) {
  for (Thread &thread : program.threads)
    for (Channel channel : {Channel::copies_out, Channel::matrix}) {
      const Queue &queue = thread.queues[size_t(channel)];
      if (queue.spans.empty())
        continue;
      current = &thread;
      finish_reads(queue, queue.spans.size());
      if (Span span = queue.spans[0]; channel == Channel::copies_out && program.launch.kernel.sites[span.site].certain)
        fail({.kind = "abandoned", .site = span.site, .address = span.offset});
    }
}

// In the calls below, a generic pointer is told by its address.

EMU_CALL(const char *, load)(uint32_t site, uint64_t address, Space space, uint32_t size, uint32_t align,
                             Use use) {
  if (space == Space::cluster) [[unlikely]]
    return access_cluster(site, address, size, align, use, nullptr);
  if (space == Space::shared || is_shared(address))
    return load_shared(site, address, size, align, use);
  return read_global(site, address, size, align, use);
}

EMU_CALL(void, store)(uint32_t site, uint64_t address, Space space, uint32_t size, uint32_t align, Use use,
                      const void *data) {
  if (space == Space::cluster) [[unlikely]]
    return void(access_cluster(site, address, size, align, use, data));
  if (space == Space::shared || is_shared(address))
    return store_shared(site, address, size, align, data, use);
  char *target = global_pointer(site, address, size, align, use);
  Program &program = *current->program;
  if (Cohort *cohort = program.cluster.cohort.get()) [[unlikely]]
    cohort->write(site, address, size, use, data);
  program.launch.changes += !program.cluster.summing || std::memcmp(target, data, size);
  record_write(site, target, data, size);
  std::memmove(target, data, size);
}

// The second half of an atomic, whose `load` has checked the address.
EMU_CALL(void, update)(uint32_t site, uint64_t address, Space space, uint32_t size, const void *data) {
  if (space == Space::cluster) [[unlikely]] {
    auto [owner, local] = locate_in_cluster(site, address, Use::atomic_write);
    if (&owner != current->program)
      return void(visit(owner, {local - kSharedBase, size, site}, Use::atomic_write, data));
    address = local;
  }
  if (space != Space::generic || is_shared(address))
    return write_shared({uint32_t(address) - kSharedBase, size, site}, data, Use::atomic_write);
  auto target = reinterpret_cast<char *>(untagged(address));
  if (Cohort *cohort = current->program->cluster.cohort.get()) [[unlikely]]
    cohort->write(site, address, size, Use::atomic_write, data);
  current->program->launch.changes += std::memcmp(target, data, size) != 0;
  record_write(site, target, data, size);
  std::memcpy(target, data, size);
}

EMU_CALL(void, fill)(uint32_t site, uint64_t address, Space space, uint32_t size, uint32_t byte) {
  char chunk[16];
  std::memset(chunk, byte, sizeof chunk);
  for (uint32_t at = 0; at < size; at += sizeof chunk)
    tle_emulator_store(site, address + at, space, std::min<uint32_t>(sizeof chunk, size - at), 1, Use::write, chunk);
}

EMU_CALL(void, skip)(uint32_t site) { current->program->launch.banks.note(site, current->lane, 0, 0); }
EMU_CALL(void, arena)(uint32_t address) { current->program->arena = address - kSharedBase; }
EMU_CALL(void, commit)(Channel channel) { commit(channel); }
EMU_CALL(void, drain)(Channel channel, uint32_t keep) { drain(channel, keep); }

} // namespace emu
