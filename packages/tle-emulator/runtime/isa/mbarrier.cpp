#include "mbarrier.h"

#include <unordered_map>
#include <utility>

#include "warp_matrix.h"

namespace emu::nvidia {
namespace {

struct Mbarriers {
  std::unordered_map<uint32_t, Mbarrier> live;
  uint32_t copiers = 0;
};

Mbarriers &mbarriers() { return state_of<Mbarriers>(current->program->state); }

Record now(uint32_t site) { return {current->warp->now, current->id, site}; }

uint32_t offset_of(uint32_t site, uint32_t address) { return shared_offset(site, address, 8, 8, Use::atomic_read); }

void drop_earlier(std::vector<Record> &records) {
  const Warp &warp = *current->warp;
  std::erase_if(records, [&](Record record) {
    return record.thread / kLanes == warp.index || warp.clock.done[record.thread / kLanes] > record.stamp;
  });
}

// Blames an earlier instruction, which the current thread's at `site` could overtake by ending the phase.
[[noreturn]] void overtaken(const char *kind, Record earlier, uint32_t site, const Phase &phase) {
  fail({.kind = kind,
        .site = earlier.site,
        .thread = earlier.thread,
        .other_site = site,
        .other_thread = current->id,
        .stamp = earlier.stamp + 1,
        .other_stamp = current->warp->now,
        .phase = phase});
}

bool is_signal(uint32_t offset) {
  const Program &program = *current->program;
  return program.arena != kNone && std::ranges::any_of(program.launch.kernel.signals, [&](Range signals) {
           return offset - program.arena - signals.first < signals.second;
         });
}

} // namespace

Mbarrier &Mbarrier::at(uint32_t site, uint32_t offset, uint32_t stamp) {
  auto found = mbarriers().live.find(offset);
  if (found == mbarriers().live.end())
    fail({.kind = "uninitialised", .site = site, .use = Use::atomic_read, .address = offset});
  if (Program &program = *current->program; program.launch.sanitize)
    program.shadow.check({Use::atomic_read, {stamp, current->id, site}, current->warp->clock}, offset, 8, nullptr,
                         nullptr);
  current->latest_stamp = stamp;
  return found->second;
}

void Mbarrier::fault(const char *kind, uint32_t site, const Phase &phase, std::optional<Record> other) const {
  fail({.kind = kind,
        .site = site,
        .other_site = other ? other->site : kNone,
        .other_thread = other ? other->thread : kNone,
        .stamp = current->warp->now,
        .other_stamp = other ? other->stamp : 0,
        .phase = phase});
}

// What is not ordered after the end of the last phase might, on a GPU, count towards that one.
void Mbarrier::contribute(uint32_t site, const char *kind) {
  const Warp &warp = *current->warp;
  if (strict_ && current->program->launch.sanitize && !warp.clock.follows(latest_, warp.index))
    fault(kind, site, ended_, ending_);
  drop_earlier(unordered_waits_);
}

void Mbarrier::settle(uint32_t site) {
  ++current->program->launch.changes;
  contribution_ = now(site);
  if (!phase_.complete())
    return;
  if (!unordered_waits_.empty())
    overtaken("phase_overtaken", unordered_waits_.front(), site, phase_);
  if (!unordered_promises_.empty())
    overtaken("stray_copy", unordered_promises_.front(), site, phase_);
  ended_ = phase_;
  ending_ = contribution_;
  phase_ = {.offset = ended_.offset, .completions = ended_.completions + 1, .needed = ended_.needed};
  previous_ = latest_;
  latest_ = arrivals_;
}

uint32_t Mbarrier::arrive(uint32_t site, uint32_t count, const Clock &clock) {
  contribute(site, "early_arrival");
  if (phase_.arrived + count > phase_.needed)
    fault(phase_.arrived == phase_.needed ? "byte_count" : "excess_arrival", site, phase_, contribution_);
  uint32_t number = phase_.completions;
  phase_.arrived += count;
  arrivals_.join(clock);
  drop_earlier(unordered_promises_);
  settle(site);
  return number;
}

void Mbarrier::expect(uint32_t site, uint32_t bytes) {
  contribute(site, "stray_copy");
  if (strict_ && phase_.arrived == phase_.needed)
    fault("byte_count", site, phase_, contribution_);
  phase_.promised_bytes += bytes;
  if (strict_ && current->program->launch.sanitize)
    unordered_promises_.push_back(now(site));
}

Record Mbarrier::add_copy(uint32_t site) {
  Program &program = *current->program;
  // With more mbarriers than engines some share one, which can hide a race but not invent one.
  if (copier_ == kNone)
    copier_ = kFirstCopier + mbarriers().copiers++ % (kAgents - kFirstCopier);
  uint32_t stamp = program.engine_stamp++;
  program.history.add_copy(stamp, now(site));
  cover(copier_, stamp + 1);
  return {stamp, engine_thread(copier_), site};
}

void Mbarrier::land(uint32_t site, uint32_t bytes) {
  // The engine counts its bytes through the async proxy, where it must find the mbarrier initialised.
  if (Program &program = *current->program; strict_ && program.launch.sanitize)
    program.shadow.require_fenced({Use::atomic_write, now(site), current->warp->clock}, phase_.offset, 8);
  contribute(site, "stray_copy");
  phase_.landed_bytes += bytes;
  settle(site);
}

bool Mbarrier::test(uint32_t site, uint32_t parity) {
  Program &program = *current->program;
  Warp &warp = *current->warp;
  bool passes = phase_.completions % 2 != parity % 2, checked = strict_ && program.launch.sanitize;
  // A parity names a completion only for a warp that is sure to come after the completion before it.
  if (checked && !warp.clock.follows(passes ? previous_ : latest_, warp.index))
    fault("phase_ambiguous", site, phase_, ending_);
  if (!passes) {
    warp.awaited = phase_;
    warp.held = strict_;
    return false;
  }
  warp.awaited.reset();
  warp.held = false;
  if (checked) {
    std::erase_if(unordered_waits_, [&](Record wait) { return wait.thread / kLanes == warp.index; });
    unordered_waits_.push_back(now(site));
  }
  bool stale = std::exchange(seen_[warp.index], phase_.completions) == phase_.completions;
  program.history.add(warp.index,
                      {stale ? Deed::stale_wait : Deed::wait, ++warp.now, site, phase_.offset, phase_.completions});
  warp.clock.join(latest_);
  return true;
}

EMU_CALL(void, mbarrier_init)(uint32_t site, uint32_t address, uint32_t count) {
  uint64_t contents = count;
  uint32_t offset = address - kSharedBase;
  store_shared(site, address, 8, 8, &contents);
  mbarriers().live.insert_or_assign(offset, Mbarrier(offset, count, is_signal(offset)));
  current->program->history.origins[offset] = site;
}

EMU_CALL(void, mbarrier_inval)(uint32_t site, uint32_t address) {
  uint64_t contents = 0;
  store_shared(site, address, 8, 8, &contents);
  mbarriers().live.erase(address - kSharedBase);
}

EMU_CALL(void, mbarrier_expect)(uint32_t site, uint32_t address, uint32_t bytes) {
  Mbarrier::at(site, offset_of(site, address)).expect(site, bytes);
}

EMU_CALL(uint64_t, mbarrier_arrive)(uint32_t site, uint32_t address, uint32_t count, uint32_t bytes) {
  Warp &warp = *current->warp;
  // Lanes run one after another. Those that arrive together share a stamp, or a later lane would release what
  // an earlier one did after its arrival.
  if (warp.released != warp.now || current->latest_stamp >= warp.released)
    warp.released = ++warp.now;
  uint32_t offset = offset_of(site, address);
  Mbarrier &barrier = Mbarrier::at(site, offset, warp.released - 1);
  if (bytes)
    barrier.expect(site, bytes);
  Clock clock = warp.clock;
  clock.learn(warp.index, warp.released);
  uint32_t number = barrier.arrive(site, count, clock);
  current->program->history.add(warp.index, {Deed::arrival, warp.released, site, offset, number});
  return number;
}

// Makes the phase wait for all the thread's `cp.async` copies so far. With `counted`, their end is an arrival.
EMU_CALL(void, mbarrier_track_copies)(uint32_t site, uint32_t address, uint32_t counted) {
  Mbarrier &barrier = Mbarrier::at(site, offset_of(site, address));
  if (!current->queues[size_t(Channel::copies_in)].spans.empty())
    hand_over_copies(barrier.add_copy(site));
  for (auto [agent, stamp] : current->handed_over)
    barrier.cover(agent, stamp);
  if (counted)
    barrier.arrive(site, 1, {});
}

// The lanes test together, so that what one acquires does not order the accesses of those still on their way.
EMU_CALL(uint32_t, mbarrier_test)(uint32_t site, uint32_t address, uint32_t parity) {
  struct Test {
    uint32_t offset, parity;
    bool passed;
  } mine{offset_of(site, address), parity, false};
  gather_unhindered(site, &mine, [site](Warp &warp, uint64_t lanes) {
    const Test *previous = nullptr;
    each_lane(lanes, [&](uint32_t lane) {
      Test &test = warp.operand<Test>(lane);
      current = &warp.threads[lane];
      bool known = previous && previous->offset == test.offset && previous->parity == test.parity;
      test.passed = known ? previous->passed : Mbarrier::at(site, test.offset).test(site, test.parity);
      previous = &test;
    });
  });
  if (!mine.passed)
    spin(site);
  return mine.passed;
}

} // namespace emu::nvidia
