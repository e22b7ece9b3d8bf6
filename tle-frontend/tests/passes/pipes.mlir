// A pipe's slots, its flags and its ends.
// MODULE: tle.concurrent
%cells = "tle.alloc"() <{id = 0, label = "cells", size = 40, alignment = 16, sync = "manual"}> : () -> !tt.ptr<i64>
%flags = "tle.alloc"() <{id = 1, label = "flags", size = 8, alignment = 16, sync = "manual"}> : () -> !tt.ptr<i32>
%rows = "tle.alloc"() <{id = 2, label = "rows", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"tle.pipe"(%cells, %flags, %rows) <{title = "ring", capacity = 2, readers = "a,b", fields = "x", one_shot = 0}> : (!tt.ptr<i64>, !tt.ptr<i32>, !tt.ptr<i32>) -> ()

// --- an access knows its slot, unless its pointer may come from elsewhere
// RUN: trace-slots
%slot = "tle.held"(%rows, %cells) <{side = "writer", id = 7}> : (!tt.ptr<i32>, !tt.ptr<i64>) -> !tt.ptr<i32>
%moved = "tt.addptr"(%slot, %n) : (!tt.ptr<i32>, i32) -> !tt.ptr<i32>
"tt.store"(%moved, %n) : (!tt.ptr<i32>, i32) -> ()
%either = "arith.select"(%on, %slot, %rows) : (i1, !tt.ptr<i32>, !tt.ptr<i32>) -> !tt.ptr<i32>
"tt.store"(%either, %n) : (!tt.ptr<i32>, i32) -> ()
// CHECK: "tle.held"(%[[ROWS:[0-9]+]],
// CHECK-NEXT: "tt.addptr"(%[[ROWS]],
// CHECK-NEXT: "tt.store"{{.*}}tle.held = 7
// CHECK-NOT: tle.held

// --- flags that nobody looks at are not written
// RUN: raise-accesses drop-flags
"tt.store"(%flags, %n) : (!tt.ptr<i32>, i32) -> ()
"tt.store"(%rows, %n) : (!tt.ptr<i32>, i32) -> ()
%closed = "tt.load"(%flags) : (!tt.ptr<i32>) -> i32
// CHECK-NOT: buffers = [1]
// CHECK: "tle.store"{{.*}}buffers = [2]
// CHECK-NOT: buffers = [1]

// --- they are once a reader asks
// RUN: raise-accesses drop-flags
"tt.store"(%flags, %n) : (!tt.ptr<i32>, i32) -> ()
%closed = "tt.load"(%flags) : (!tt.ptr<i32>) -> i32
"tt.print"(%closed) : (i32) -> ()
// CHECK: "tle.store"{{.*}}buffers = [1]
// CHECK: "tle.load"{{.*}}buffers = [1]

// --- cells that are in no buffer
// RUN: raise-accesses
"tle.wait"(%global, %n) : (!tt.ptr<i32>, i32) -> ()
// CHECK: error: {{.*}}cannot be traced to its allocation

// --- each partition has a reader, and the kernel may use one afterwards
// RUN: raise-accesses check-ends
"ttg.warp_specialize"(%cells) <{partitionNumWarps = array<i32: 2>}> ({
  "tle.arrive"(%cells) <{count = 1, call = "release", end = "a"}> : (!tt.ptr<i64>) -> ()
  "ttg.warp_yield"() : () -> ()
}, {
  "ttg.warp_specialize.partitions"() ({
  ^bb0(%m: !tt.ptr<i64>):
    "tle.arrive"(%m) <{count = 1, call = "release", end = "b"}> : (!tt.ptr<i64>) -> ()
    "ttg.warp_return"() : () -> ()
  }) : () -> ()
}) : (!tt.ptr<i64>) -> ()
"tle.arrive"(%cells) <{count = 1, call = "release", end = "b"}> : (!tt.ptr<i64>) -> ()
// CHECK-COUNT-3: tle.arrive

// --- two partitions with one reader
// RUN: raise-accesses check-ends
"ttg.warp_specialize"(%cells) <{partitionNumWarps = array<i32: 2>}> ({
  "tle.arrive"(%cells) <{count = 1, call = "release", end = "a"}> : (!tt.ptr<i64>) -> ()
  "ttg.warp_yield"() : () -> ()
}, {
  "ttg.warp_specialize.partitions"() ({
  ^bb0(%m: !tt.ptr<i64>):
    "tle.arrive"(%m) <{count = 1, call = "release", end = "a"}> : (!tt.ptr<i64>) -> ()
    "ttg.warp_return"() : () -> ()
  }) : () -> ()
}) : (!tt.ptr<i64>) -> ()
// CHECK: error: {{.*}}two partitions use the reader 'a' of pipe 'ring'

// --- tools learn where each kind of cell lies
// RUN: raise-accesses place-buffers describe-signals
"tle.init_barriers"(%cells) <{count = 2, arrivals = 2, role = "empty", ready = 1}> : (!tt.ptr<i64>) -> ()
"tt.store"(%rows, %n) : (!tt.ptr<i32>, i32) -> ()
"tle.arrive"(%cells) <{count = 1, call = "commit", end = ""}> : (!tt.ptr<i64>) -> ()
// CHECK: label = "cells"{{.*}}offset = 512
// CHECK: tle_signals: [{"name": "ring", "offset": 528, "count": 2, "arrivals": 2, "role": "empty", "ready": true, "pipe": 0,
// CHECK: tle_pipes: [{"name": "ring", "capacity": 2, "readers": ["a", "b"], "one_shot": false, "fields": {"x": [0]}
