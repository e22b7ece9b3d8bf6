#include "stalls.h"

#include "scheduler.h"

namespace emu {
namespace {

Wait wait_of(Warp &warp) {
  Thread &thread = first(warp, warp.spun & warp.live ? warp.spun & warp.live : warp.live);
  Program &program = *thread.program;
  Wait wait{program.index, thread.id, thread.site()};
  if (warp.meeting_at != kNone) {
    wait.site = warp.meeting_at;
    wait.meets = true;
  } else if (!warp.arrived || warp.spun) {
    wait.phase = warp.awaited;
    wait.meets = warp.awaited ? program.is_mesh_cell(warp.awaited->offset)
                              : program.launch.kernel.sites[wait.site].meeting == Meeting::grid;
  } else {
    Barrier barrier = warp.operand<Barrier>(0);
    wait.barrier = barrier.id % program.barriers.size();
    wait.needed_threads = barrier.threads;
    wait.arrived_threads = program.barriers[wait.barrier].threads;
  }
  return wait;
}

bool meets(Program &program) {
  return std::ranges::any_of(program.warps, [](Warp &warp) { return warp.live && wait_of(warp).meets; });
}

void add_running(std::vector<Program *> &running, Cluster &cluster) {
  for (Program &program : cluster.programs)
    if (!program.ended)
      running.push_back(&program);
}

// A program that is held up by itself is what keeps the others at their barrier, so it gets the blame.
// So does a spinning thread before any other.
[[noreturn]] void blame(const std::vector<Program *> &running, const char *kind) {
  auto culprit = std::ranges::find_if(running, [](Program *program) { return !meets(*program); });
  Program &program = culprit == running.end() ? *running.front() : **culprit;
  Thread *blamed = nullptr;
  for (uint64_t Warp::*lanes : {&Warp::spun, &Warp::ran, &Warp::live})
    for (Warp &warp : program.warps)
      if (!blamed && (warp.*lanes & warp.live))
        blamed = &first(warp, warp.*lanes & warp.live);
  current = blamed;
  Fault fault{.kind = kind, .site = blamed->site(), .thread = blamed->id};
  for (Program *each : running)
    for (Warp &warp : each->warps)
      if (warp.live)
        fault.waits.push_back(wait_of(warp));
  fail(std::move(fault));
}

} // namespace

void stuck(Cluster &cluster, const char *kind) {
  std::vector<Program *> running;
  add_running(running, cluster);
  blame(running, kind);
}

void stuck(std::list<Cluster> &resident, const char *kind) {
  std::vector<Program *> running;
  for (Cluster &cluster : resident)
    add_running(running, cluster);
  blame(running, kind);
}

void blocked(Cluster &cluster) {
  for (Program &program : cluster.programs) {
    if (program.ended || meets(program))
      continue;
    Warp &waiting = *std::ranges::find_if(program.warps, &Warp::live);
    current = &waiting.threads[0];
    if (Barrier barrier = waiting.operand<Barrier>(0); barrier.threads == 0)
      for (Warp &warp : program.warps)
        if (!warp.live || (barrier.same_site && warp.operand<Barrier>(0).id != barrier.id))
          diverge(waiting.threads[0], warp.threads[0]);
  }
  stuck(cluster, "blocked");
}

} // namespace emu
