#include "mbarrier.h"

#include <unordered_map>
#include <utility>

#include "cluster.h"
#include "warp_matrix.h"

namespace emu::nvidia {
namespace {

struct Mbarriers {
  std::unordered_map<uint32_t, Mbarrier> live;
  uint32_t copiers = 0;
};

Mbarriers &mbarriers(Program &program = *current->program) { return state_of<Mbarriers>(program.state); }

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

// Starts the stamp that follows an arrival of the current thread, and returns the arrival's own.
uint32_t stamp_arrival() {
  Warp &warp = *current->warp;
  // Lanes run one after another. Those that arrive together share a stamp, or a later lane would release what
  // an earlier one did after its arrival.
  if (warp.released != warp.now || current->latest_stamp >= warp.released)
    warp.released = ++warp.now;
  return warp.released - 1;
}

} // namespace

// An access has nothing to race with but the `init`, which a fence may have ordered all by itself.
bool Mbarrier::needs_check() const { return current->warp->clock.cluster.meetings < published_; }

void Mbarrier::publish() {
  const Warp &warp = *current->warp;
  if (init_.thread == current->id || warp.clock.done[init_.thread / kLanes] > init_.stamp) {
    uint32_t completed = current->program->cluster.barrier.completed.meetings;
    published_ = std::min(published_, completed + 1 + bool(warp.met & current->bit()));
  }
}

Mbarrier &Mbarrier::of(Program &owner, uint32_t site, uint32_t offset, uint32_t stamp) {
  Access access{Use::atomic_read, {stamp, current->id, site}, current->warp->clock, owner.index};
  bool sanitize = owner.launch.sanitize;
  if (sanitize)
    require_started(owner, {{access.record, current->program->rank, access.use}, offset});
  auto found = mbarriers(owner).live.find(offset);
  if (found == mbarriers(owner).live.end())
    fail({.kind = "uninitialised", .site = site, .use = access.use, .address = offset, .owner = owner.index});
  if (found->second.strict_)
    fail({.kind = "unsupported", .site = site, .text = "an arrival at a pipe or barrier of another program"});
  if (sanitize && found->second.needs_check())
    owner.shadow.check_visit(access, owner.rank, offset, 8, nullptr, nullptr);
  else if (sanitize)
    owner.shadow.remember_visit(access, offset, 8);
  current->latest_stamp = stamp;
  return found->second;
}

Mbarrier &Mbarrier::at(uint32_t site, uint32_t offset, uint32_t stamp) {
  auto found = mbarriers().live.find(offset);
  if (found == mbarriers().live.end())
    fail({.kind = "uninitialised", .site = site, .use = Use::atomic_read, .address = offset});
  if (Program &program = *current->program; program.launch.sanitize && found->second.needs_check())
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
  remote_latest_ = remote_arrivals_;
}

// Whether an arrival at a mesh's cell would let the user's barrier meet one that stands before a return. Such
// an arrival is dropped, so that the report of the stall can tell where every program waits.
bool Mbarrier::pairs_with_exit(const Program &owner, uint32_t site) {
  if (!owner.launch.sanitize || !owner.is_mesh_cell(phase_.offset))
    return false;
  uint32_t round = ++rounds_[current->program->rank];
  if (owner.launch.kernel.sites[site].meeting == Meeting::exit)
    exit_round_ = std::min(exit_round_, round);
  else
    user_round_ = std::max(user_round_, round);
  return user_round_ >= exit_round_;
}

void Mbarrier::arrive_from_afar(Program &owner, Record record, uint32_t count, const ClusterClock &clock) {
  if (owner.launch.sanitize)
    owner.unseen_arrivals.push_back(
        {{record, current->program->rank, Use::atomic_write}, phase_.offset, phase_.completions});
  if (pairs_with_exit(owner, record.site))
    return;
  remote_arrivals_.join(clock);
  count_arrival(record.site, count);
}

uint32_t Mbarrier::arrive(uint32_t site, uint32_t count, const Clock &clock) {
  uint32_t number = phase_.completions;
  if (!pairs_with_exit(*current->program, site)) {
    arrivals_.join(clock);
    count_arrival(site, count);
  }
  return number;
}

void Mbarrier::count_arrival(uint32_t site, uint32_t count) {
  contribute(site, "early_arrival");
  if (phase_.arrived + count > phase_.needed)
    fault(phase_.arrived == phase_.needed ? "byte_count" : "excess_arrival", site, phase_, contribution_);
  phase_.arrived += count;
  drop_earlier(unordered_promises_);
  settle(site);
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

bool Mbarrier::test(uint32_t site, uint32_t parity, bool wide) {
  Program &program = *current->program;
  Warp &warp = *current->warp;
  bool passes = phase_.completions % 2 != parity % 2, checked = strict_ && program.launch.sanitize;
  // A parity names a completion only for a warp that is sure to come after the completion before it.
  if (checked && !warp.clock.follows(passes ? previous_ : latest_, warp.index))
    fault("phase_ambiguous", site, phase_, ending_);
  if (!passes) {
    warp.awaited = phase_;
    warp.held = strict_ || program.is_mesh_cell(phase_.offset);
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
  if (wide)
    warp.clock.acquire(remote_latest_, program.rank);
  std::erase_if(program.unseen_arrivals, [&](const Sighting &arrival) {
    return arrival.offset == phase_.offset && arrival.phase < phase_.completions;
  });
  return true;
}

EMU_CALL(void, mbarrier_init)(uint32_t site, uint32_t address, uint32_t count) {
  uint64_t contents = count;
  uint32_t offset = address - kSharedBase;
  store_shared(site, address, 8, 8, &contents);
  mbarriers().live.insert_or_assign(offset, Mbarrier(offset, count, is_signal(offset), now(site)));
  current->program->history.origins[offset] = site;
}

EMU_CALL(void, mbarrier_publish)() {
  for (auto &[offset, barrier] : mbarriers().live)
    barrier.publish();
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
  uint32_t offset = offset_of(site, address);
  Mbarrier &barrier = Mbarrier::at(site, offset, stamp_arrival());
  if (bytes)
    barrier.expect(site, bytes);
  Clock clock = warp.clock;
  clock.learn(warp.index, warp.released);
  uint32_t number = barrier.arrive(site, count, clock);
  current->program->history.add(warp.index, {Deed::arrival, warp.released, site, offset, number});
  return number;
}

// The same for a `shared::cluster` address. Another program can acquire it only if it `releases` to the cluster.
EMU_CALL(void, mbarrier_arrive_in_cluster)(uint32_t site, uint32_t address, uint32_t count, uint32_t bytes,
                                           uint32_t releases) {
  auto [owner, local] = locate_in_cluster(site, address, Use::atomic_write);
  if (&owner == current->program)
    return void(tle_emulator_mbarrier_arrive(site, local, count, bytes));
  Warp &warp = *current->warp;
  uint32_t offset = shared_offset(site, local, 8, 8, Use::atomic_read, owner), stamp = stamp_arrival();
  Mbarrier &barrier = Mbarrier::of(owner, site, offset, stamp);
  if (bytes)
    barrier.expect(site, bytes);
  Clock clock = warp.clock;
  clock.learn(warp.index, warp.released);
  barrier.arrive_from_afar(owner, {stamp, current->id, site}, count,
                           releases ? clock.released(current->program->rank) : warp.fenced);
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
EMU_CALL(uint32_t, mbarrier_test)(uint32_t site, uint32_t address, uint32_t parity, uint32_t wide) {
  struct Test {
    uint32_t offset, parity;
    bool passed;
  } mine{offset_of(site, address), parity, false};
  gather_unhindered(site, &mine, [site, wide](Warp &warp, uint64_t lanes) {
    const Test *previous = nullptr;
    each_lane(lanes, [&](uint32_t lane) {
      Test &test = warp.operand<Test>(lane);
      current = &warp.threads[lane];
      bool known = previous && previous->offset == test.offset && previous->parity == test.parity;
      test.passed = known ? previous->passed : Mbarrier::at(site, test.offset).test(site, test.parity, wide);
      previous = &test;
    });
  });
  if (!mine.passed)
    spin(site);
  return mine.passed;
}

} // namespace emu::nvidia
