// The emulated GPU: a launch runs clusters of programs, a program holds warps, a warp holds threads.
#pragma once

#include <any>
#include <bit>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "banks.h"
#include "cohort.h"
#include "fault.h"
#include "fiber.h"
#include "polls.h"
#include "visitors.h"

// Defines a function that translated kernels call.
#define EMU_CALL(result, name) extern "C" [[gnu::visibility("default")]] result tle_emulator_##name

namespace emu {

// Where kernels see shared memory: below any host mapping, and aligned for 18-bit matrix descriptors.
constexpr uint32_t kSharedBase = 1 << 18;
// A pointer argument carries the number of its tensor in these top bits, which arithmetic leaves alone.
constexpr uint32_t kTagShift = 48;
constexpr uint64_t untagged(uint64_t address) { return address & ((uint64_t{1} << kTagShift) - 1); }
constexpr uint32_t kMaxCallDepth = 16;

using Range = std::pair<uint64_t, uint64_t>; // start, size

// The part that a site has in one of TLE's barriers between programs. As in `_llvm/builder.py`.
enum class Meeting : uint32_t { none, user, exit, grid };

// The buffers that accesses at a site may touch, relative to the arena.
struct Bounds {
  // One list for each access that the compiler has merged into the site. See `_merges.py`.
  std::vector<std::vector<Range>> choices;
  // False where the site may just as well be Triton's own scratch access.
  bool certain = false;
  // Atomics of two different families must be ordered, unless one is zero. See `_atomics.py`.
  uint32_t family = 0;
  Poll poll = Poll::none;
  // Whether wgmma and tensor copies see what the site writes only after a proxy fence.
  bool needs_fence = true;
  // Whether the site is an atomic whose scope holds no other program.
  bool narrow = false;
  Meeting meeting = Meeting::none;
  // How it orders global memory. See `_llvm/ordering.py`.
  bool acquires = false, releases = false;
  // False where Triton itself may load shared memory that nothing has written. See `_atomics.py`.
  bool needs_value = true;
};

struct Kernel {
  void (*entry)(const void *arguments);
  uint32_t lanes, warps, shared_bytes, arena_bytes, stack_bytes;
  std::vector<Bounds> sites;
  // TLE's own: its arrays of mbarriers, relative to the arena, and a bit for the id of each named barrier.
  std::vector<Range> signals = {};
  uint32_t named_barriers = 0;
  // Empty without partitions. Otherwise a number for each warp, equal for warps that are never parted.
  std::vector<uint32_t> partitions = {};
  uint32_t cluster_size = 1;
  // Whether all the programs of a launch are resident at once.
  bool cooperative = false;
  // The mbarriers at which TLE's programs meet, relative to the arena.
  Range mesh_cells = {};
  // Races in global memory are checked in a kernel with a mesh, unless it has a fence too.
  bool has_mesh = false, has_fence = false;
  // Empty without partitions. Otherwise, for each warp, a bit for each that is ever in a partition with it.
  std::vector<uint64_t> companions = {};
};

struct Span {
  uint32_t offset, size, site;
};

// Asynchronous work on shared memory, which finishes in committed groups.
struct Queue {
  std::vector<Span> spans;
  // Each group, and each instruction that reads, as the number of spans up to its end.
  std::vector<size_t> groups;
  std::vector<std::pair<size_t, Clock>> reads; // with what preceded the instruction
  uint32_t finished_groups = 0;
};

enum class Channel { copies_in, copies_out, matrix, count };

struct Barrier {
  uint32_t id, threads;
  bool same_site, blocks;
};

struct Warp;
struct Program;
struct Cluster;
struct Launch;

struct Thread {
  void *stack;
  Warp *warp;
  Program *program;
  uint32_t id, lane, iterations;
  // Sites are numbered in execution order; this is the site in each function on the call stack.
  uint32_t depth, path[kMaxCallDepth];
  // While the thread waits: its operand, and what to do once the lanes have gathered.
  void *operand, *action;
  void (*invoke)(void *action, Warp &warp, uint64_t lanes);
  std::array<Queue, size_t(Channel::count)> queues;
  // For each engine that has taken over `cp.async` copies of this thread, the stamp that follows them.
  std::map<uint32_t, uint32_t> handed_over;
  uint32_t latest_stamp; // that of its latest checked access

  uint32_t site() const { return path[depth]; }
  uint64_t bit() const { return uint64_t{1} << lane; }
};

struct Warp {
  std::span<Thread> threads;
  uint32_t index;
  uint64_t live, ready, gathering, at_barrier;
  // Among those gathering: the lanes that need no others, and those at a `bar.warp.sync`.
  uint64_t unhindered, at_warp_barrier;
  // Since the last look at progress: the lanes that ran, and those seen going round in a circle.
  uint64_t ran, spun;
  bool arrived, paused;
  Clock clock;
  // The stamp of its next access, and the one that its latest arrival at an mbarrier came before.
  uint32_t now, released;
  // The phase that it last tested in vain, and whether it is sure to do nothing until that ends.
  std::optional<Phase> awaited;
  bool held;
  // The lanes that have arrived in this phase of the cluster's barrier, and those that have not waited since
  // they last arrived. While the warp waits there, the site.
  uint64_t met, unwaited;
  uint32_t meeting_at;
  // What its latest fence of the cluster's scope has released.
  ClusterClock fenced;

  template <class T> T &operand(uint32_t lane) { return *static_cast<T *>(threads[lane].operand); }
  // Orders the lanes' earlier shared accesses before their later ones.
  void synchronise() { clock.done[index] = ++now; }
  // All that precedes this moment, for other programs to acquire. `rank` is that of the warp's program.
  ClusterClock release(uint32_t rank) {
    ClusterClock all = clock.released(rank);
    all.programs[rank].done[index] = ++now;
    return all;
  }
};

// What the threads have shown so far of one execution of a merged site.
struct Choice {
  // A bit for each of the site's choices that some thread has left; and the latest such thread.
  uint64_t excluded = 0;
  uint32_t thread = kNone, offset = 0;
};

// A memory that only some instruction sets have. It lasts as long as its program.
struct Extension {
  virtual ~Extension() = default;
  // Faults on what the program has left undone.
  virtual void finish() = 0;
};

// Another program's access to a byte of this one.
struct Sighting {
  Visit visit;
  uint32_t offset;
  uint32_t phase = 0; // for an arrival at an mbarrier
};

struct Program {
  Program(Cluster &cluster, uint32_t rank);

  bool is_mesh_cell(uint32_t offset) const;

  struct Arrivals {
    std::vector<Warp *> waiting;
    uint32_t threads = 0;
    uint64_t warps = 0;
    // What preceded the arrivals so far, and those that last filled the barrier.
    Clock clock = {}, filled = {};
    uint32_t filled_at = kNone;
  };

  Launch &launch;
  Cluster &cluster;
  uint32_t rank;
  std::array<uint32_t, 3> id = {};
  uint64_t index = 0; // in the order of starting
  bool ended = false;
  Stacks stacks;
  std::vector<Thread> threads;
  std::vector<Warp> warps;
  std::array<Arrivals, 16> barriers;
  std::vector<char> shared;
  Shadow shadow;
  History history;
  uint32_t arena = kNone, engine_stamp = 0, copies_in_flight = 0;
  // What must precede its end: the latest access by each warp of the cluster, and the arrivals at its mbarriers
  // that none of its waits has seen.
  std::vector<std::optional<Sighting>> latest_visits;
  std::vector<Sighting> unseen_arrivals;
  // How often each thread has reached each merged site, and the executions that this tells apart.
  std::map<std::pair<uint32_t, uint32_t>, uint32_t> visits;
  std::map<std::vector<uint32_t>, Choice> executions;
  CachedLines cached_lines;
  std::any state; // the instruction set's own
  std::unique_ptr<Extension> extension;
};

// The programs that are resident together. In a launch without clusters, each program has one to itself.
struct Cluster {
  explicit Cluster(Launch &launch);

  // Whether it has threads that may run for any time without meeting each other.
  bool is_concurrent() const;

  struct Barrier {
    // What has preceded the arrivals: all so far, and up to the latest completion.
    ClusterClock arrivals = {}, completed = {};
    // In this phase: a bit for each program that some thread has arrived from, and at what kinds of site.
    uint32_t ranks = 0, site = 0;
    bool by_user = false, by_exit = false;
  };

  Launch &launch;
  std::deque<Program> programs;
  Barrier barrier;
  // Null without a mesh or the sanitiser. The clusters of a cooperative launch share one.
  std::shared_ptr<Cohort> cohort;
  // A sum over shared memory, kept up only once some loop looks like a wait.
  bool summing = false;
  uint64_t shared_sum = 0;
  double seconds = 0;
  // A read of uninitialised memory, held back until no write can turn out to have raced with it.
  std::optional<Fault> early_read;
  Program *early_reader = nullptr;
};

struct Launch {
  const Kernel &kernel;
  std::array<uint32_t, 3> grid;
  const void *arguments;
  std::vector<Range> regions;
  bool sanitize;
  double timeout;
  // Finds the tensor around an address that no argument covers.
  std::function<std::optional<Range>(uint64_t)> locate;
  // Hands over printed text and lets signals through.
  std::function<void(const std::string &)> poll;

  std::vector<Counts> counts = std::vector<Counts>(kernel.sites.size());
  Banks banks{kernel.sites.size()};
  // `changes` counts what could end a wait; `steps` is a repeatable measure of work.
  uint64_t changes = 0, steps = 0;
  uint64_t started = 0; // programs
  alignas(8) std::array<uint32_t, 2> grid_workspace = {};
  Writers writers = {};
  std::shared_ptr<Cohort> latest_cohort = {};
  // For each word that an atomic has released at, the cohort that did. See `handovers.cpp`.
  std::unordered_map<uint64_t, uint64_t> releasers = {};
  std::string output = {};
  std::any state = {}; // the instruction set's own

  // Throws the first `Fault`.
  void run();
};

inline bool Program::is_mesh_cell(uint32_t offset) const {
  return arena != kNone && offset - arena - launch.kernel.mesh_cells.first < launch.kernel.mesh_cells.second;
}

inline bool Cluster::is_concurrent() const { return programs.size() > 1 || !launch.kernel.partitions.empty(); }

// The thread that is running. A launch holds Python's lock between its calls to Python, so there is one.
inline Thread *current;

template <class T> T &state_of(std::any &state) {
  return state.has_value() ? *std::any_cast<T>(&state) : state.emplace<T>();
}

template <class Visit> void each_lane(uint64_t lanes, Visit visit) {
  for (; lanes; lanes &= lanes - 1)
    visit(uint32_t(std::countr_zero(lanes)));
}

void suspend(uint32_t site);

// Waits for the lanes that will reach this site, then runs the first one's `action(warp, lanes)`.
template <class Action> void gather(uint32_t site, void *operand, Action action) {
  current->operand = operand;
  current->action = &action;
  current->invoke = [](void *erased, Warp &warp, uint64_t lanes) { (*static_cast<Action *>(erased))(warp, lanes); };
  current->warp->gathering |= current->bit();
  suspend(site);
}

// The same for an instruction that each lane could run alone, and that therefore never waits behind a collective.
template <class Action> void gather_unhindered(uint32_t site, void *operand, Action action) {
  current->warp->unhindered |= current->bit();
  gather(site, operand, action);
}

// Faults unless every lane of `members` is among `lanes`, or has exited where `or_exited` allows that.
void require_lanes(Warp &warp, uint64_t lanes, uint64_t members, bool or_exited = true);

// Returns the `value` of lane `source`, or nothing if that lane is not here.
std::optional<uint64_t> exchange(uint32_t site, uint64_t value, uint32_t source, uint64_t members = 0);

// Lets others run, because this thread is waiting for one of them.
void spin(uint32_t site);

// Runs `task` on the scheduler's stack, where Python may be called.
void on_host(const std::function<void()> &task);

} // namespace emu
