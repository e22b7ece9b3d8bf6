#include "cluster.h"

#include <utility>

#include "scheduler.h"

namespace emu {
namespace {

// An address in another program is the local one plus a whole number of windows: the rank plus one, or a
// negative rank as it is. Ranks too large for that are clamped, and so stay outside the cluster.
constexpr uint32_t kWindowShift = 24;
constexpr int32_t kLastWindow = 127;

int32_t window_of(uint32_t address) { return int32_t(address + (1u << (kWindowShift - 1))) >> kWindowShift; }
uint32_t without_window(uint32_t address) { return address - (uint32_t(window_of(address)) << kWindowShift); }

[[noreturn]] void blame(const char *kind, Program &owner, const Sighting &sighting) {
  const auto &[record, rank, use, _] = sighting.visit;
  // On a fiber this is the current thread already.
  current = &owner.cluster.programs[rank].threads[record.thread];
  fail({.kind = kind, .site = record.site, .use = use, .address = sighting.offset, .owner = owner.index});
}

void pass_barrier(Program &program, Warp &warp) {
  const ClusterClock &released = program.cluster.barrier.completed;
  warp.clock.acquire(released, program.rank);
  warp.meeting_at = kNone;
  warp.arrived = false;
}

// On a GPU the barrier would complete, but with a meaning that no program has asked for.
bool mismatched(const Cluster &cluster) {
  const Cluster::Barrier &barrier = cluster.barrier;
  return cluster.launch.sanitize && barrier.by_user &&
         (barrier.by_exit || size_t(std::popcount(barrier.ranks)) < cluster.programs.size());
}

} // namespace

Place locate_in_cluster(uint32_t site, uint32_t address, Use use) {
  Program &program = *current->program;
  int32_t window = window_of(address);
  if (window == 0)
    return {program, address};
  int32_t rank = window - (window > 0);
  if (uint32_t(rank) >= program.cluster.programs.size()) {
    const char *clamped = window == kLastWindow ? " or more" : window == -kLastWindow ? " or less" : "";
    fail({.kind = "rank", .site = site, .use = use, .text = std::to_string(rank) + clamped});
  }
  return {program.cluster.programs[rank], without_window(address)};
}

// Only the cluster's barrier can show it, since any other signal would have to reach the peer first.
void require_started(Program &owner, const Sighting &sighting) {
  if (!current->warp->clock.cluster.meetings)
    blame("not_started", owner, sighting);
}

void require_alive(Program &owner, const Sighting &sighting) {
  if (owner.ended)
    blame("ended", owner, sighting);
  owner.latest_visits[sighting.visit.rank * owner.warps.size() + current->warp->index] = sighting;
}

void check_lifetimes(Cluster &cluster) {
  for (Program &owner : cluster.programs) {
    ClusterClock end;
    for (const Warp &warp : owner.warps)
      end.join(warp.clock.cluster);
    auto require_before_end = [&](const Sighting &sighting) {
      const Visit &visit = sighting.visit;
      if (end.programs[visit.rank].done[visit.record.thread / cluster.launch.kernel.lanes] <= visit.record.stamp)
        blame("may_have_ended", owner, sighting);
    };
    for (const std::optional<Sighting> &sighting : owner.latest_visits)
      if (sighting)
        require_before_end(*sighting);
    std::ranges::for_each(owner.unseen_arrivals, require_before_end);
  }
}

void settle_barrier(Cluster &cluster) {
  Cluster::Barrier &barrier = cluster.barrier;
  if (!barrier.ranks || mismatched(cluster))
    return;
  for (Program &program : cluster.programs)
    for (Warp &warp : program.warps)
      if (warp.live & ~warp.met)
        return;
  report_early_read(cluster);
  ++cluster.launch.counts[barrier.site].barriers;
  barrier.completed.join(barrier.arrivals);
  ++barrier.completed.meetings;
  barrier.ranks = 0;
  barrier.by_user = barrier.by_exit = false;
  for (Program &program : cluster.programs)
    for (Warp &warp : program.warps) {
      warp.met = 0;
      if (warp.meeting_at != kNone)
        pass_barrier(program, warp);
    }
}

EMU_CALL(uint32_t, cluster_rank)() { return current->program->rank; }
EMU_CALL(uint32_t, cluster_size)() { return current->program->cluster.programs.size(); }

EMU_CALL(uint32_t, map_address)(uint32_t address, int32_t rank) {
  int32_t window = std::clamp(rank, -kLastWindow, kLastWindow - 1) + (rank >= 0);
  return without_window(address) + (uint32_t(rank) == current->program->rank ? 0 : uint32_t(window) << kWindowShift);
}

// A fence of the cluster's scope, whose release a later relaxed arrival completes.
EMU_CALL(void, cluster_fence)(uint32_t site) {
  if (current->program->cluster.programs.size() > 1)
    gather_unhindered(site, nullptr, [](Warp &warp, uint64_t) { warp.fenced = warp.release(current->program->rank); });
}

EMU_CALL(void, cluster_arrive)(uint32_t site, uint32_t releases, uint32_t aligned) {
  auto arrive = [=](Warp &warp, uint64_t lanes) {
    Program &program = *current->program;
    Cluster::Barrier &barrier = program.cluster.barrier;
    if (aligned)
      require_lanes(warp, lanes, ~uint64_t{0});
    if (warp.met & lanes)
      fail({.kind = "cluster_arrival", .site = site, .thread = first(warp, warp.met & lanes).id});
    warp.met |= lanes;
    warp.unwaited |= lanes;
    barrier.arrivals.join(releases ? warp.release(program.rank) : warp.fenced);
    Meeting meeting = program.launch.kernel.sites[site].meeting;
    barrier.by_user |= meeting == Meeting::user;
    barrier.by_exit |= meeting == Meeting::exit;
    barrier.ranks |= 1u << program.rank;
    barrier.site = site;
  };
  aligned ? gather(site, nullptr, arrive) : gather_unhindered(site, nullptr, arrive);
}

// The whole warp waits with these lanes. Its others have had their turn to arrive, as arrivals are unhindered.
EMU_CALL(void, cluster_wait)(uint32_t site, uint32_t aligned) {
  gather(site, nullptr, [=](Warp &warp, uint64_t lanes) {
    if (aligned)
      require_lanes(warp, lanes, ~uint64_t{0});
    bool completed = !(lanes & (warp.met | ~warp.unwaited));
    warp.unwaited &= ~lanes;
    if (completed)
      return pass_barrier(*current->program, warp);
    warp.meeting_at = site;
    warp.arrived = warp.paused = true;
  });
}

// The memory that the driver gives a cooperative launch for `grid.sync()`, or null.
EMU_CALL(uint64_t, grid_workspace)() {
  Launch &launch = current->program->launch;
  return launch.kernel.cooperative ? reinterpret_cast<uint64_t>(&launch.grid_workspace) : 0;
}

} // namespace emu
