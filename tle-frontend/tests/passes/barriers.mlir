// Where barriers go, and where they must not.
// RUN: read-layouts insert-barriers

// --- a barrier between a write and a read, none between reads
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
%1 = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
%2 = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
// CHECK: tle.alloc
// CHECK-NEXT: tle.store
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: tle.load
// CHECK-NEXT: tle.load
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: tle.store

// --- one barrier serves two buffers
%b = "tle.alloc"() <{id = 1, label = "b", size = 512, alignment = 16, sync = "auto", offset = 512}> : () -> !tt.ptr<i32>
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
%1 = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
%2 = "tle.load"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> i32
// CHECK: tle.store
// CHECK-NEXT: tle.store
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: tle.load
// CHECK-NEXT: tle.load

// --- buffers that share bytes conflict
%b = "tle.alloc"() <{id = 1, label = "b", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
%1 = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
"tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
// CHECK: tle.load
// CHECK-NEXT: tle.barrier

// --- disjoint bytes of one buffer do not
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0], extent = [0, 256]}> : (i32, i1, i32) -> ()
%1 = "tle.load"(%n, %on, %n) <{buffers = [0], extent = [256, 512]}> : (i32, i1, i32) -> i32
// CHECK: tle.alloc
// CHECK-NEXT: tle.store
// CHECK-NEXT: tle.load

// --- the user's barrier counts
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"gpu.barrier"() : () -> ()
%1 = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
// CHECK: tle.alloc
// CHECK-NEXT: tle.store
// CHECK-NEXT: gpu.barrier
// CHECK-NEXT: tle.load

// --- a barrier in a branch does not
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"scf.if"(%on) ({
  "gpu.barrier"() : () -> ()
  "scf.yield"() : () -> ()
}, {
}) : (i1) -> ()
%1 = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
// CHECK: }) : (i1)
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: tle.load

// --- a manual buffer gets none
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "manual", offset = 0}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
%1 = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
// CHECK: tle.alloc
// CHECK-NEXT: tle.store
// CHECK-NEXT: tle.load

// --- unused atomics of one kind commute
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
%1 = "tle.atomic"(%n, %on, %n) <{buffers = [0], kind = "add", element = "i32", ordering = "relaxed"}> : (i32, i1, i32) -> i32
%2 = "tle.atomic"(%n, %on, %n) <{buffers = [0], kind = "add", element = "i32", ordering = "relaxed"}> : (i32, i1, i32) -> i32
%3 = "tle.atomic"(%n, %on, %n) <{buffers = [0], kind = "max", element = "i32", ordering = "relaxed"}> : (i32, i1, i32) -> i32
// CHECK: tle.alloc
// CHECK-NEXT: tle.atomic
// CHECK-NEXT: tle.atomic
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: tle.atomic

// --- atomics whose results are used do not
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
%1 = "tle.atomic"(%n, %on, %n) <{buffers = [0], kind = "add", element = "i32", ordering = "relaxed"}> : (i32, i1, i32) -> i32
%old = "tle.atomic"(%n, %on, %n) <{buffers = [0], kind = "add", element = "i32", ordering = "relaxed"}> : (i32, i1, i32) -> i32
"tt.store"(%global, %old) : (!tt.ptr<i32>, i32) -> ()
// CHECK: tle.alloc
// CHECK-NEXT: tle.atomic
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: tle.atomic

// --- a loop of reads waits once, before it
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"scf.for"(%n, %n, %n) ({
^bb0(%step: i32):
  %1 = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
// CHECK: tle.store
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: scf.for
// CHECK-NEXT: ^bb
// CHECK-NEXT: tle.load

// --- one iteration waits for the last
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
"scf.for"(%n, %n, %n) ({
^bb0(%step: i32):
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  %1 = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
// CHECK: scf.for
// CHECK-NEXT: ^bb
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: tle.store
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: tle.load

// --- a thread reads back its own elements
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
%at = "tt.make_range"() <{start = 0 : i32, end = 128 : i32}> : () -> tensor<128xi32>
%all = "tt.splat"(%on) : (i1) -> tensor<128xi1>
"tle.store"(%at, %all, %at) <{buffers = [0], distinct = 1}> : (tensor<128xi32>, tensor<128xi1>, tensor<128xi32>) -> ()
%1 = "tle.load"(%at, %all, %at) <{buffers = [0], distinct = 1}> : (tensor<128xi32>, tensor<128xi1>, tensor<128xi32>) -> tensor<128xi32>
// CHECK: tle.store
// CHECK-NEXT: tle.load

// --- its replicas must wait for it
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
%at = "tt.make_range"() <{start = 0 : i32, end = 32 : i32}> : () -> tensor<32xi32>
%all = "tt.splat"(%on) : (i1) -> tensor<32xi1>
"tle.store"(%at, %all, %at) <{buffers = [0], distinct = 1}> : (tensor<32xi32>, tensor<32xi1>, tensor<32xi32>) -> ()
%1 = "tle.load"(%at, %all, %at) <{buffers = [0], distinct = 1}> : (tensor<32xi32>, tensor<32xi1>, tensor<32xi32>) -> tensor<32xi32>
// CHECK: tle.store
// CHECK-NEXT: tle.barrier

// --- a call is ordered on both sides
"tt.func"() <{sym_name = "kernel"}> ({
^bb0(%n: i32, %on: i1):
  %a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 0}> : () -> !tt.ptr<i32>
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  "tt.call"(%n, %on) <{callee = @reader}> : (i32, i1) -> ()
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "reader", sym_visibility = "private"}> ({
^bb0(%n: i32, %on: i1):
  %1 = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
  "tt.return"() : () -> ()
}) : () -> ()
// CHECK: tle.alloc
// CHECK-NEXT: tle.store
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: tt.call
// CHECK-NEXT: tle.barrier
// CHECK-NEXT: tle.store
// CHECK-NOT: tle.barrier
