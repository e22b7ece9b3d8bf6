// What barriers count, and which of the hardware's they take.
// MODULE: tle.concurrent
%cells = "tle.alloc"() <{id = 0, label = "turns", size = 16, alignment = 16, sync = "manual"}> : () -> !tt.ptr<i64>

// --- a meeting counts the partitions that come to it
// RUN: count-meetings
"tle.init_barriers"(%n) <{count = 1, arrivals = 0, role = "drained", buffers = [0]}> : (i32) -> ()
"ttg.warp_specialize"(%n) <{partitionNumWarps = array<i32: 2>}> ({
  "tle.meet"(%n) <{buffers = [0]}> : (i32) -> ()
  "ttg.warp_yield"() : () -> ()
}, {
  "ttg.warp_specialize.partitions"() ({
  ^bb0(%m: i32):
    "tle.meet"(%m) <{buffers = [0]}> : (i32) -> ()
    "ttg.warp_return"() : () -> ()
  }) : () -> ()
}) : (i32) -> ()
// CHECK: "tle.init_barriers"{{.*}}arrivals = 2
// CHECK-COUNT-2: "tle.meet"{{.*}}parties = 2

// --- one partition alone needs a plain barrier, and no cell
// RUN: count-meetings
"tle.init_barriers"(%n) <{count = 1, arrivals = 0, role = "drained", buffers = [0]}> : (i32) -> ()
"tle.meet"(%n) <{buffers = [0]}> : (i32) -> ()
// CHECK: tle.alloc
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: tt.return

// --- a partition that uses the pipe and stays away
// RUN: count-meetings
"ttg.warp_specialize"(%n) <{partitionNumWarps = array<i32: 2>}> ({
  "tle.meet"(%n) <{buffers = [0]}> : (i32) -> ()
  "ttg.warp_yield"() : () -> ()
}, {
  "ttg.warp_specialize.partitions"() ({
  ^bb0(%m: i32):
    "tle.arrive"(%m) <{count = 1, buffers = [0]}> : (i32) -> ()
    "ttg.warp_return"() : () -> ()
  }) : () -> ()
}) : (i32) -> ()
// CHECK: error: {{.*}}another partition calls wait_drained on this pipe, so this one must too

// --- an arrival weighs as much as the largest partition that arrives, whoever waits
// RUN: weigh-arrivals
"tle.init_barriers"(%n) <{count = 2, arrivals = 1, role = "barrier", buffers = [0]}> : (i32) -> ()
"ttg.warp_specialize"(%n) <{partitionNumWarps = array<i32: 2>}> ({
  "tle.wait"(%n, %n) <{buffers = [0]}> : (i32, i32) -> ()
  "ttg.warp_yield"() : () -> ()
}, {
  "ttg.warp_specialize.partitions"() ({
  ^bb0(%m: i32):
    "tle.arrive"(%m) <{count = 1, buffers = [0]}> : (i32) -> ()
    "ttg.warp_return"() : () -> ()
  }) : () -> ()
}) : (i32) -> ()
// CHECK: "tle.init_barriers"{{.*}}weight = 64
// CHECK: "tle.arrive"{{.*}}weight = 64

// --- more arrivals than the hardware can count
// RUN: weigh-arrivals
"tle.init_barriers"(%n) <{count = 2, arrivals = 8192, role = "barrier", buffers = [0]}> : (i32) -> ()
"tle.arrive"(%n) <{count = 1, buffers = [0]}> : (i32) -> ()
// CHECK: error: {{.*}}a barrier can count 8191 arrivals, got 8192

// --- named barriers are numbered from the last one down, and their cells are not set up
// RUN: weigh-arrivals number-barriers describe-signals
"tle.init_barriers"(%n) <{count = 2, arrivals = 128, role = "barrier", buffers = [0]}> : (i32) -> ()
"tle.named_barrier"(%n) <{waits = 0, threads = 128, slot = 1, buffers = [0]}> : (i32) -> ()
"tle.named_barrier"(%n) <{waits = 1, threads = 128, slot = 0, buffers = [0]}> : (i32) -> ()
"tle.named_barrier"(%n) <{waits = 1, threads = 128, slot = 1, buffers = [0]}> : (i32) -> ()
// CHECK-NOT: tle.init_barriers
// CHECK: slot = 1{{.*}}number = 15
// CHECK-NEXT: slot = 0{{.*}}number = 14
// CHECK-NEXT: slot = 1{{.*}}number = 15
// CHECK: tle_named_barriers: [{"name": "turns[1]", "id": 15, "threads": 128

// --- the barriers of one array may be of both kinds
// RUN: number-barriers
"tle.wait"(%n, %n) <{slot = 0, buffers = [0]}> : (i32, i32) -> ()
"tle.named_barrier"(%n) <{waits = 1, threads = 128, slot = 1, buffers = [0]}> : (i32) -> ()
// CHECK: number = 15

// --- but not if an index at run time could mean the named one
// RUN: number-barriers
"tle.wait"(%n, %n) <{buffers = [0]}> : (i32, i32) -> ()
"tle.named_barrier"(%n) <{waits = 1, threads = 128, slot = 1, buffers = [0]}> : (i32) -> ()
// CHECK: error: {{.*}}used both with and without phaseIdx

// --- a named barrier that is chosen at run time
// RUN: number-barriers
"tle.named_barrier"(%n) <{waits = 1, threads = 128, slot = 0, buffers = [0, 1]}> : (i32) -> ()
// CHECK: error: {{.*}}must be known at compile time

// --- a named barrier for fewer threads than reach it
// RUN: number-barriers
"tle.named_barrier"(%n) <{waits = 1, threads = 64, slot = 0, buffers = [0]}> : (i32) -> ()
// CHECK: error: {{.*}}it is 64, and this partition has 128

// --- one lane arrives for its warp, except in a partition whose threads touch what it hands over
// RUN: elect-lanes
"ttg.warp_specialize"(%n) <{partitionNumWarps = array<i32: 2>}> ({
  "tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
  "tle.arrive"(%n) <{count = 1, buffers = [0]}> : (i32) -> ()
  "ttg.warp_yield"() : () -> ()
}, {
  "ttg.warp_specialize.partitions"() ({
  ^bb0(%m: i32):
    "tle.wait_dots"() <{pendings = 0, buffers = [1]}> : () -> ()
    "tle.arrive"(%m) <{count = 1, buffers = [0]}> : (i32) -> ()
    "ttg.warp_return"() : () -> ()
  }) : () -> ()
}) : (i32) -> ()
// CHECK-NOT: by_warp
// CHECK: tle.wait_dots
// CHECK-NEXT: "tle.arrive"{{.*}}by_warp = 1
