// Runs a program's threads until they wait, and decides who goes on.
#include "scheduler.h"

#include <string_view>
#include <utility>

namespace emu {
namespace {

constexpr uint32_t kIterationsPerTurn = 256;

void *scheduler;
bool on_fiber;
const std::function<void()> *host_task;

void to_scheduler() { tle_emulator_switch(&current->stack, scheduler); }

void resume(Thread &thread) {
  for (;;) {
    current = &thread;
    on_fiber = true;
    tle_emulator_switch(&scheduler, thread.stack);
    on_fiber = false;
    if (!host_task) [[likely]]
      return;
    (*std::exchange(host_task, nullptr))();
  }
}

void pause(uint32_t site) {
  current->warp->ready |= current->bit();
  current->warp->paused = true;
  suspend(site);
}

std::strong_ordering compare(const Thread &a, const Thread &b) {
  if ((a.depth | b.depth) == 0)
    return a.path[0] <=> b.path[0];
  return std::lexicographical_compare_three_way(a.path, a.path + a.depth + 1, b.path, b.path + b.depth + 1);
}

// The lanes furthest behind, which the rest must wait for if they are to meet again.
uint64_t hindmost(Warp &warp, uint64_t lanes) {
  uint64_t chosen = 0;
  each_lane(lanes, [&](uint32_t lane) {
    auto order = chosen ? compare(warp.threads[lane], first(warp, chosen)) : std::strong_ordering::less;
    if (order <= 0)
      chosen = (order < 0 ? 0 : chosen) | warp.threads[lane].bit();
  });
  return chosen;
}

void release(Warp &warp) {
  warp.ready = std::exchange(warp.at_barrier, 0);
  warp.arrived = false;
}

// An arrival that may come before the barrier last filled, or twice in one filling, takes another's place.
void require_own_turn(Program &program, Warp &warp, uint32_t id) {
  const Program::Arrivals &arrivals = program.barriers[id];
  if (!program.launch.sanitize || !(program.launch.kernel.named_barriers >> id & 1))
    return;
  bool twice = arrivals.warps >> warp.index & 1;
  if (twice || !warp.clock.follows(arrivals.filled, warp.index)) {
    current = &warp.threads[0];
    uint32_t other_site = twice ? kNone : arrivals.filled_at;
    fail({.kind = "named_arrival", .site = current->site(), .address = id, .other_site = other_site});
  }
}

void arrive(Program &program, Warp &warp) {
  uint64_t together = hindmost(warp, warp.at_barrier);
  require_lanes(warp, together, ~uint64_t{0}, false);
  Thread &leader = warp.threads[0];
  Barrier barrier = warp.operand<Barrier>(0);
  uint32_t id = barrier.id % program.barriers.size();
  Program::Arrivals &arrivals = program.barriers[id];
  if (barrier.same_site && !arrivals.waiting.empty() && compare(leader, arrivals.waiting[0]->threads[0]) != 0)
    diverge(arrivals.waiting[0]->threads[0], leader);

  require_own_turn(program, warp, id);
  warp.synchronise();
  arrivals.clock.join(warp.clock);
  arrivals.warps |= uint64_t{1} << warp.index;
  warp.arrived = true;
  if (barrier.blocks)
    arrivals.waiting.push_back(&warp);
  else
    release(warp);
  arrivals.threads += warp.threads.size();
  if (arrivals.threads < (barrier.threads ? barrier.threads : program.threads.size()))
    return;
  if (arrivals.threads == program.threads.size() && program.cluster.programs.size() == 1)
    report_early_read(program.cluster);
  ++program.launch.counts[leader.site()].barriers;
  for (Warp *member : arrivals.waiting) {
    member->clock = arrivals.clock;
    release(*member);
  }
  arrivals.waiting.clear();
  arrivals.threads = arrivals.warps = 0;
  arrivals.filled = std::exchange(arrivals.clock, {});
  arrivals.filled_at = leader.site();
}

// The gathering lanes whose turn it is. Since Volta, lanes may meet from different copies of a `bar.warp.sync`.
uint64_t next_group(Warp &warp) {
  uint64_t lanes = hindmost(warp, warp.gathering), elsewhere = warp.gathering & ~warp.at_warp_barrier;
  if (!(lanes & warp.at_warp_barrier))
    return lanes;
  uint64_t members = warp.operand<uint64_t>(std::countr_zero(lanes)) & warp.live;
  return members & elsewhere ? hindmost(warp, elsewhere) : lanes | (members & warp.at_warp_barrier);
}

void serve(Warp &warp, uint64_t lanes) {
  current = &first(warp, lanes);
  current->invoke(current->action, warp, lanes);
  for (uint64_t *waiting : {&warp.gathering, &warp.unhindered, &warp.at_warp_barrier})
    *waiting &= ~lanes;
  warp.ready |= lanes;
}

// Adds what the threads of two conflicting accesses had done before them, and who started a copy.
void add_history(Fault &fault, const Program &program, const Program &other) {
  uint32_t lanes = program.launch.kernel.lanes;
  if (fault.stamp && fault.thread < kMaxThreads)
    fault.events = program.history.before(fault.thread / lanes, fault.stamp);
  if (!fault.other_stamp || fault.other_thread == engine_thread(kTensorCore))
    return;
  fault.other_is_copy = fault.other_thread >= kMaxThreads || fault.other_stamp == kInFlight;
  if (fault.other_thread >= kMaxThreads) {
    Record start = other.history.start_of_copy(fault.other_stamp);
    fault.other_thread = start.thread;
    fault.other_stamp = start.stamp;
  }
  fault.other_events = other.history.before(fault.other_thread / lanes, fault.other_stamp);
}

} // namespace

void thread_main() {
  Launch &launch = current->program->launch;
  launch.kernel.entry(launch.arguments);
  current->warp->live &= ~current->bit();
  to_scheduler();
}

bool advance(Program &program, Warp &warp) {
  if (!warp.live || warp.arrived)
    return false;
  Launch &launch = program.launch;
  for (warp.paused = false; !warp.paused;) {
    if (warp.ready) {
      warp.ran |= warp.ready;
      each_lane(std::exchange(warp.ready, 0), [&](uint32_t lane) {
        launch.banks.next_lane();
        ++launch.steps;
        resume(warp.threads[lane]);
      });
      launch.banks.flush(launch.counts);
    } else if (warp.unhindered) {
      while (warp.unhindered)
        serve(warp, hindmost(warp, warp.unhindered));
    } else if (warp.gathering) {
      serve(warp, next_group(warp));
    } else {
      if (warp.at_barrier)
        arrive(program, warp);
      break;
    }
  }
  return true;
}

void diverge(const Thread &waiting, const Thread &absent) {
  bool exited = !(absent.warp->live & absent.bit());
  fail({.kind = "divergent",
        .site = waiting.site(),
        .thread = waiting.id,
        .other_site = exited ? kNone : absent.site(),
        .other_thread = absent.id});
}

void report_early_read(Cluster &cluster) {
  if (!cluster.early_read)
    return;
  current = &cluster.early_reader->threads[0];
  fail(*cluster.early_read);
}

void fail(Fault fault) {
  // Only a race can explain an early read. Any other fault may be the work of the junk that it returned.
  const Program *program = current->program;
  const Cluster &cluster = program->cluster;
  if (const std::optional<Fault> &held = cluster.early_read) {
    bool related = fault.site == held->site || fault.other_site == held->site || cluster.is_concurrent();
    if (std::string_view(fault.kind) != "race" || !related) {
      fault = *held;
      program = cluster.early_reader;
    }
  }
  fault.program = program->index;
  fault.owner = fault.owner.value_or(program->index);
  fault.other_program = fault.other_program.value_or(program->index);
  fault.started = cluster.launch.started;
  fault.grid = cluster.launch.grid;
  fault.arena = program->arena;
  if (fault.thread == kNone)
    fault.thread = current->id;
  fault.origins = program->history.origins;
  add_history(fault, *program, cluster.programs[*fault.other_program % cluster.programs.size()]);
  // An exception cannot pass through the kernel's frames, so the thread is abandoned instead.
  if (on_fiber)
    on_host([&] { throw std::move(fault); });
  throw fault;
}

void on_host(const std::function<void()> &task) {
  if (!on_fiber) {
    // Python may let another of its threads run a launch meanwhile.
    Thread *running = current;
    task();
    current = running;
    return;
  }
  host_task = &task;
  to_scheduler();
}

void suspend(uint32_t site) {
  current->path[current->depth] = site;
  to_scheduler();
}

void spin(uint32_t site) {
  current->warp->spun |= current->bit();
  pause(site);
}

void require_lanes(Warp &warp, uint64_t lanes, uint64_t members, bool or_exited) {
  members &= or_exited ? warp.live : ~uint64_t{0} >> (64 - warp.threads.size());
  if (members & ~lanes)
    diverge(first(warp, lanes), first(warp, members & ~lanes));
}

std::optional<uint64_t> exchange(uint32_t site, uint64_t value, uint32_t source, uint64_t members) {
  struct Offer {
    uint64_t value;
    uint32_t source;
    std::optional<uint64_t> result;
  } offer{value, source, {}};
  gather(site, &offer, [members](Warp &warp, uint64_t lanes) {
    require_lanes(warp, lanes, members);
    each_lane(lanes, [&](uint32_t lane) {
      Offer &mine = warp.operand<Offer>(lane);
      if (mine.source < 64 && lanes >> mine.source & 1)
        mine.result = warp.operand<Offer>(mine.source).value;
    });
  });
  return offer.result;
}

EMU_CALL(uint32_t, thread_id)() { return current->id; }
EMU_CALL(uint32_t, lane_id)() { return current->lane; }
EMU_CALL(uint32_t, thread_count)() { return current->program->threads.size(); }
EMU_CALL(uint32_t, program_id)(uint32_t axis) { return current->program->id[axis]; }
EMU_CALL(uint32_t, program_count)(uint32_t axis) { return current->program->launch.grid[axis]; }

EMU_CALL(void, enter)(uint32_t site) {
  if (current->depth + 1 == kMaxCallDepth)
    fail({.kind = "unsupported", .site = site, .text = "calls nested more than 15 deep"});
  current->path[current->depth++] = site;
}

EMU_CALL(void, leave)() { --current->depth; }

// `threads` is zero for the whole program.
EMU_CALL(void, barrier)(uint32_t site, uint32_t id, uint32_t threads, uint32_t same_site, uint32_t blocks) {
  Barrier barrier{id, threads, same_site != 0, blocks != 0};
  current->operand = &barrier;
  current->warp->at_barrier |= current->bit();
  suspend(site);
}

EMU_CALL(void, warp_barrier)(uint32_t site, uint64_t members) {
  current->warp->at_warp_barrier |= current->bit();
  gather(site, &members, [members](Warp &warp, uint64_t lanes) {
    require_lanes(warp, lanes, members);
    warp.synchronise();
  });
}

EMU_CALL(uint64_t, ballot)(uint32_t site, uint32_t vote, uint64_t members) {
  uint64_t result = vote;
  gather(site, &result, [members](Warp &warp, uint64_t lanes) {
    require_lanes(warp, lanes, members);
    uint64_t votes = 0;
    each_lane(lanes, [&](uint32_t lane) { votes |= warp.operand<uint64_t>(lane) << lane; });
    each_lane(lanes, [&](uint32_t lane) { warp.operand<uint64_t>(lane) = votes; });
  });
  return result;
}

// A backward branch inside inline assembly.
EMU_CALL(void, repeat)(uint32_t site) {
  if (++current->iterations % kIterationsPerTurn == 0)
    pause(site);
}

// Called at the head of a loop. An iteration that changed neither the values the loop carries nor any
// memory is a wait. Lanes meet here if the loop holds a collective, or some would run an iteration ahead.
EMU_CALL(void, loop)(uint32_t site, uint32_t again, uint64_t *previous, const char *carried, uint32_t size,
                     uint32_t meet) {
  Cluster &cluster = current->program->cluster;
  uint64_t own = std::hash<std::string_view>{}({carried, size}) + cluster.launch.changes;
  bool same = again && own == previous[0];
  bool waiting = same && cluster.summing && cluster.shared_sum == previous[1];
  previous[0] = own;
  previous[1] = cluster.summing ? cluster.shared_sum : ~cluster.shared_sum;
  cluster.summing |= same;
  if (!again)
    return;
  if (waiting)
    spin(site);
  else
    tle_emulator_repeat(site);
  if (meet)
    gather(site, nullptr, [](Warp &, uint64_t) {});
}

EMU_CALL(void, trap)(uint32_t site) { fail({.kind = "trap", .site = site}); }

} // namespace emu
