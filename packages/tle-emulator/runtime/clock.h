// The happens-before order, as vector clocks.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

namespace emu {

constexpr uint32_t kNone = UINT32_MAX;
constexpr uint32_t kMaxThreads = 1024, kMaxCluster = 16;

// An agent makes accesses, and stamps them with rising numbers. Each warp is one; warps have 16 lanes or more.
// The others are engines: Blackwell's tensor core, and one for the copies that each mbarrier tracks.
constexpr uint32_t kMaxWarps = kMaxThreads / 16, kAgents = 128;
constexpr uint32_t kTensorCore = kMaxWarps, kFirstCopier = kTensorCore + 1;

// The thread number under which an engine's accesses are recorded.
constexpr uint32_t engine_thread(uint32_t agent) { return kMaxThreads + agent - kMaxWarps; }
constexpr uint32_t engine_agent(uint32_t thread) { return thread - kMaxThreads + kMaxWarps; }

// The stamp of a copy in flight, which no clock ever passes.
constexpr uint32_t kInFlight = UINT32_MAX;

// What is known of the agents of one program.
struct ProgramClock {
  // An agent's accesses that are stamped below its entry have happened.
  std::array<uint32_t, kAgents> done = {};
  // The same for those that a `fence.proxy.async` has since made visible to wgmma and tensor copies.
  std::array<uint32_t, kAgents> fenced = {};

  void join(const ProgramClock &other) {
    for (uint32_t i = 0; i < kAgents; ++i) {
      done[i] = std::max(done[i], other.done[i]);
      fenced[i] = std::max(fenced[i], other.fenced[i]);
    }
  }

  void fence() {
    for (uint32_t i = 0; i < kAgents; ++i)
      fenced[i] = std::max(fenced[i], done[i]);
  }
};

// What is known of the accesses to global memory by each warp of a cohort, program after program.
struct CohortClock {
  std::vector<uint32_t> done = {};

  void join(const CohortClock &other) {
    if (done.size() < other.done.size())
      done.resize(other.done.size());
    for (size_t i = 0; i < other.done.size(); ++i)
      done[i] = std::max(done[i], other.done[i]);
  }
};

// What is known of each program of a cluster, by rank. It is empty in a launch without clusters.
struct ClusterClock {
  std::vector<ProgramClock> programs = {};
  // How many phases of the cluster's barrier have ended. Even relaxed arrivals tell that much.
  uint32_t meetings = 0;
  // What the grid's barrier and atomics have added. Whatever passes on the rest passes this on too.
  CohortClock global = {};

  void join(const ClusterClock &other) {
    if (programs.size() < other.programs.size())
      programs.resize(other.programs.size());
    for (size_t rank = 0; rank < other.programs.size(); ++rank)
      programs[rank].join(other.programs[rank]);
    meetings = std::max(meetings, other.meetings);
    global.join(other.global);
  }
};

// What is known within a program: of its own agents, and of its peers'.
struct Clock : ProgramClock {
  ClusterClock cluster = {};

  void join(const Clock &other) {
    ProgramClock::join(other);
    cluster.join(other.cluster);
  }

  // These two carry knowledge from one program to another. `rank` is that of this clock's program.
  ClusterClock released(uint32_t rank) const {
    ClusterClock all = cluster;
    if (rank >= all.programs.size())
      all.programs.resize(rank + 1);
    all.programs[rank].join(*this);
    return all;
  }
  void acquire(const ClusterClock &all, uint32_t rank) {
    cluster.join(all);
    if (rank < all.programs.size())
      ProgramClock::join(all.programs[rank]);
  }

  void learn(uint32_t agent, uint32_t stamp) { done[agent] = std::max(done[agent], stamp); }

  // Whether all that `other` knows has happened here, leaving aside what the agent `self` did.
  bool follows(const Clock &other, uint32_t self) const {
    bool behind = false;
    for (uint32_t i = 0; i < kAgents; ++i)
      behind |= (done[i] < other.done[i]) & (i != self);
    return !behind;
  }
};

struct Record {
  uint32_t stamp;
  uint32_t thread : 11;
  uint32_t site : 21;
};

} // namespace emu
