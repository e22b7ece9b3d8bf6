// Starts a launch's clusters, and decides which of them runs.
#include <chrono>
#include <utility>

#include "cluster.h"
#include "memory.h"
#include "scheduler.h"
#include "stalls.h"

namespace emu {
namespace {

constexpr uint32_t kSweepsPerSlice = 64, kMaxResident = 256;
constexpr char kJunk = char(0xCD);

void start(Program &program, uint64_t index) {
  auto [x, y, z] = program.launch.grid;
  program.id = {uint32_t(index % x), uint32_t(index / x % y), uint32_t(index / x / y)};
  program.index = index;
  program.ended = false;
  uint32_t latest = program.engine_stamp;
  for (Warp &warp : program.warps)
    latest = std::max(latest, warp.now);
  // Copies that the last program never waited for have left marks that no stamp outlives.
  program.engine_stamp = program.shadow.restart(std::exchange(program.copies_in_flight, 0) ? kInFlight : latest);
  for (Warp &warp : program.warps) {
    warp.live = warp.ready = ~uint64_t{0} >> (64 - warp.threads.size());
    warp.now = program.engine_stamp;
    warp.clock.done.fill(warp.now);
    warp.clock.fenced.fill(warp.now);
    warp.clock.cluster = warp.fenced = {};
    warp.released = warp.met = warp.unwaited = 0;
    warp.meeting_at = kNone;
    warp.awaited.reset();
    warp.held = false;
  }
  for (Thread &thread : program.threads) {
    thread.stack = program.stacks.prepare(thread.id, thread_main);
    thread.iterations = thread.path[0] = thread.latest_stamp = 0;
    thread.handed_over.clear();
    for (Queue &queue : thread.queues) {
      queue.spans.clear();
      queue.groups.clear();
      queue.reads.clear();
      queue.finished_groups = 0;
    }
  }
  // A barrier's clocks may stay, unless the stamps have started again from one, or they tell of other programs.
  for (Program::Arrivals &arrivals : program.barriers) {
    arrivals.waiting.clear();
    arrivals.threads = arrivals.warps = 0;
    if (latest >= program.engine_stamp || arrivals.clock.cluster.meetings)
      arrivals = {};
  }
  program.history.clear();
  std::fill(program.shared.begin(), program.shared.end(), kJunk);
  program.arena = kNone;
  std::ranges::fill(program.latest_visits, std::nullopt);
  program.unseen_arrivals.clear();
  program.visits.clear();
  program.executions.clear();
  program.cached_lines.clear();
  program.state.reset();
  program.extension.reset();
}

// That of the next cluster to start.
std::shared_ptr<Cohort> next_cohort(Launch &launch) {
  const Kernel &kernel = launch.kernel;
  if (kernel.has_mesh && launch.sanitize && !(kernel.cooperative && launch.latest_cohort)) {
    uint32_t size = kernel.cooperative ? launch.grid[0] * launch.grid[1] * launch.grid[2] : kernel.cluster_size;
    launch.latest_cohort = std::make_shared<Cohort>(Cohort{launch.started, size});
  }
  return launch.latest_cohort;
}

void start(Cluster &cluster) {
  cluster.cohort = next_cohort(cluster.launch);
  cluster.barrier = {};
  cluster.summing = false;
  cluster.seconds = 0;
  for (Program &program : cluster.programs)
    start(program, cluster.launch.started++);
  if (cluster.programs.size() == 1)
    return;
  // Each program's stamps go on from those of the last one to use its memory, which are all in the past.
  ClusterClock past;
  for (Program &program : cluster.programs)
    past.programs.push_back(program.warps[0].clock);
  for (Program &program : cluster.programs)
    for (Warp &warp : program.warps)
      warp.clock.cluster = past;
}

void finish(Program &program) {
  program.ended = true;
  if (program.cluster.programs.size() == 1)
    report_early_read(program.cluster);
  abandon_reads(program);
  if (program.extension)
    program.extension->finish();
}

// Gives each warp a turn, and returns whether any could take it.
bool sweep(Cluster &cluster) {
  bool ran = false;
  for (Program &program : cluster.programs) {
    for (Warp &warp : program.warps)
      ran |= advance(program, warp);
    if (!program.ended && std::ranges::none_of(program.warps, &Warp::live))
      finish(program);
  }
  settle_barrier(cluster);
  return ran;
}

template <class Test> bool any_warp(Cluster &cluster, Test test) {
  return std::ranges::any_of(cluster.programs, [&](Program &each) { return std::ranges::any_of(each.warps, test); });
}

enum class Outcome { finished, working, waiting };

Outcome run_slice(Cluster &cluster) {
  uint64_t changes = cluster.launch.changes;
  for (Program &program : cluster.programs)
    for (Warp &warp : program.warps)
      warp.ran = warp.spun = 0;
  for (uint32_t count = 0; count < kSweepsPerSlice; ++count) {
    bool ran = sweep(cluster);
    if (std::ranges::all_of(cluster.programs, &Program::ended))
      return Outcome::finished;
    if (!ran)
      blocked(cluster);
  }
  if (changes != cluster.launch.changes || any_warp(cluster, [](Warp &warp) { return warp.ran & ~warp.spun; }))
    return Outcome::working;
  // No other cluster can end a wait at a barrier of this one.
  if (!any_warp(cluster, [](Warp &warp) { return warp.ran && !warp.held; }))
    stuck(cluster, "blocked");
  return Outcome::waiting;
}

// Goes on until the cluster ends, or can only wait for another. A cooperative launch's clusters take turns.
Outcome run_cluster(Cluster &cluster) {
  Launch &launch = cluster.launch;
  for (;;) {
    auto began = std::chrono::steady_clock::now();
    Outcome outcome = run_slice(cluster);
    // Another partition or program may take any time to make the write that a read has raced with.
    if (outcome == Outcome::finished || !cluster.is_concurrent())
      report_early_read(cluster);
    if (outcome == Outcome::finished && cluster.programs.size() > 1)
      check_lifetimes(cluster);
    cluster.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
    launch.poll(std::exchange(launch.output, {}));
    if (outcome != Outcome::finished && cluster.seconds > launch.timeout * cluster.programs.size())
      stuck(cluster, "timeout");
    if (outcome != Outcome::working || launch.kernel.cooperative)
      return outcome;
  }
}

} // namespace

Program::Program(Cluster &cluster, uint32_t rank)
    : launch(cluster.launch), cluster(cluster), rank(rank),
      stacks(launch.kernel.warps * launch.kernel.lanes, launch.kernel.stack_bytes),
      threads(launch.kernel.warps * launch.kernel.lanes), warps(launch.kernel.warps),
      shared(launch.kernel.shared_bytes), shadow(launch.kernel.shared_bytes, launch.kernel.lanes, launch.kernel.warps),
      latest_visits(launch.kernel.cluster_size > 1 ? launch.kernel.cluster_size * launch.kernel.warps : 0) {
  uint32_t lanes = launch.kernel.lanes;
  for (uint32_t index = 0; index < warps.size(); ++index) {
    warps[index].index = index;
    warps[index].threads = std::span(threads).subspan(index * lanes, lanes);
  }
  for (uint32_t id = 0; id < threads.size(); ++id) {
    threads[id].id = id;
    threads[id].lane = id % lanes;
    threads[id].warp = &warps[id / lanes];
    threads[id].program = this;
  }
}

Cluster::Cluster(Launch &launch) : launch(launch) {
  for (uint32_t rank = 0; rank < launch.kernel.cluster_size; ++rank)
    programs.emplace_back(*this, rank);
}

// Clusters run one at a time, in order. The next starts early only when all before it are waiting, or if the
// launch is cooperative.
void Launch::run() {
  writers.recording = sanitize && std::ranges::count(kernel.sites, Poll::certain, &Bounds::poll);
  if (kernel.cooperative)
    regions.emplace_back(reinterpret_cast<uint64_t>(&grid_workspace), sizeof grid_workspace);
  std::list<Cluster> resident, spare;
  uint64_t total = uint64_t{grid[0]} * grid[1] * grid[2];
  auto has_room = [&] { return started < total && (resident.size() + 1) * kernel.cluster_size <= kMaxResident; };
  for (uint32_t idle_rounds = 0; started < total || !resident.empty();) {
    uint64_t before = changes;
    for (bool more = true; more && has_room(); more = kernel.cooperative) {
      if (spare.empty())
        spare.emplace_back(*this);
      resident.splice(resident.end(), spare, spare.begin());
      start(resident.back());
      idle_rounds = 0;
    }
    // While there is room for more, the waiting clusters are tried again only after a change.
    bool room = has_room();
    for (auto cluster = std::prev(resident.end());; --cluster) {
      bool last = cluster == resident.begin();
      Outcome outcome = run_cluster(*cluster);
      if (outcome == Outcome::finished)
        spare.splice(spare.end(), resident, cluster++);
      if (outcome != Outcome::waiting)
        idle_rounds = 0;
      if (last || (room && changes == before))
        break;
    }
    if (changes != before) {
      idle_rounds = 0;
    } else if (++idle_rounds > 2) {
      for (Cluster &cluster : resident)
        std::ranges::for_each(cluster.programs, blame_hoisted_poll);
      stuck(resident, started < total ? "crowded" : "deadlock");
    }
  }
}

} // namespace emu
