// Concurrent regions: each partition of a warp-specialised region is a scope of its own.

// --- buffers of different partitions are alive together
// RUN: place-buffers
%a = "tle.alloc"() <{id = 0, label = "a", size = 4096, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%b = "tle.alloc"() <{id = 1, label = "b", size = 4096, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"ttg.warp_specialize"(%n, %on) <{partitionNumWarps = array<i32: 2>}> ({
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  "ttg.warp_yield"() : () -> ()
}, {
  "ttg.warp_specialize.partitions"() ({
  ^bb0(%m: i32, %if: i1):
    "tle.store"(%m, %if, %m) <{buffers = [1]}> : (i32, i1, i32) -> ()
    "ttg.warp_return"() : () -> ()
  }) : () -> ()
}) : (i32, i1) -> ()
// CHECK: label = "a"{{.*}}offset = 0}>
// CHECK: label = "b"{{.*}}offset = 4096}>

// --- a partition orders its own accesses, and the region's ends are barriers
// RUN: place-buffers read-layouts insert-barriers
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"ttg.warp_specialize"(%n, %on) <{partitionNumWarps = array<i32: 2>}> ({
  "ttg.warp_yield"() : () -> ()
}, {
  "ttg.warp_specialize.partitions"() ({
  ^bb0(%m: i32, %if: i1):
    "tle.store"(%m, %if, %m) <{buffers = [0]}> : (i32, i1, i32) -> ()
    %old = "tle.load"(%m, %if, %m) <{buffers = [0]}> : (i32, i1, i32) -> i32
    "ttg.warp_return"() : () -> ()
  }) : () -> ()
}) : (i32, i1) -> ()
%last = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
// CHECK: tle.store
// CHECK-NOT: tle.barrier
// CHECK: tle.store
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: tle.load
// CHECK-NOT: tle.barrier
// CHECK: tle.load

// --- a pointer is followed into a partition
// RUN: raise-accesses
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"ttg.warp_specialize"(%a, %n) <{partitionNumWarps = array<i32: 2>}> ({
  "ttg.warp_yield"() : () -> ()
}, {
  "ttg.warp_specialize.partitions"() ({
  ^bb0(%p: !tt.ptr<i32>, %m: i32):
    "tt.store"(%p, %m) : (!tt.ptr<i32>, i32) -> ()
    "ttg.warp_return"() : () -> ()
  }) : () -> ()
}) : (!tt.ptr<i32>, i32) -> ()
// CHECK: "tle.store"{{.*}}buffers = [0]

// --- a partition captures the arena, and counts its 64 threads from 0
// RUN: read-layouts reserve-scratch place-buffers lower
"ttg.warp_specialize"(%n, %on) <{partitionNumWarps = array<i32: 2>}> ({
  "ttg.warp_yield"() : () -> ()
}, {
  "ttg.warp_specialize.partitions"() ({
  ^bb0(%m: i32, %if: i1):
    %v = "tt.make_range"() <{start = 0 : i32, end = 64 : i32}> : () -> tensor<64xi32>
    %s:2 = "tle.cumsum"(%v) <{axis = 0, reverse = 0}> : (tensor<64xi32>) -> (tensor<64xi32>, i32)
    "tt.print"(%s#0, %s#1) : (tensor<64xi32>, i32) -> ()
    "ttg.warp_return"() : () -> ()
  }) : () -> ()
}) : (i32, i1) -> ()
// CHECK: ttg.local_alloc
// CHECK: ttg.warp_specialize.partitions
// CHECK-NEXT: (%{{.*}}: i32{{.*}}, %{{.*}}: i1{{.*}}, %{{.*}}: i32{{.*}}):
// CHECK-NOT: __tle_thread_id
// CHECK: tt.make_range{{.*}}tensor<64xi32, #ttg.blocked<{{.*}}warpsPerCTA = [2]
// CHECK-NOT: __tle_thread_id
// CHECK: gpu.barrier
// CHECK: : (i32, i1, i32) -> ()
