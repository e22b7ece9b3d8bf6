// From a fork, its workers' calls and its join to Triton's warp-specialised region.
// MODULE: tle.concurrent
#seventh = loc("k.py":7:1)

// --- workers that fit are left alone
// RUN: check-partitions
"tle.fork"() <{warps = [4, 4], registers = [240, 240], names = "a,b,c"}> : () -> ()
// CHECK: "tle.fork"() <{warps = [4, 4], registers = [240, 240]

// --- workers that leave the default partition too few registers
// RUN: check-partitions
"tle.fork"() <{warps = [4, 4], registers = [248, 240], names = "a,b,c"}> : () -> () loc(#seventh)
// CHECK: error: {{.*}}k.py:7:1: {{.*}}leave the default partition 16, and it needs 24

// --- Ampere's warps do not trade registers
// RUN: check-partitions
// ARCH: 80
"tle.fork"() <{warps = [4, 4], registers = [256, 256], names = "a,b,c"}> : () -> ()
// CHECK: tle.fork

// --- workers are padded to whole groups before their warps are counted
// RUN: check-partitions
"tle.fork"() <{warps = [16, 8, 4, 1], registers = [24, 24, 24, 24], names = "a,b,c,d,e"}> : () -> ()
// CHECK: error: {{.*}}these partitions take 36 warps, and a program has 32

// --- a module without the attribute skips these passes
// RUN: check-partitions
// MODULE:
"tle.fork"() <{warps = [32], registers = [24], names = "a,b"}> : () -> ()
// CHECK: tle.fork

// --- each call of a worker, and of its helper, gets its own function
// RUN: copy-helpers
"tt.func"() <{sym_name = "kernel"}> ({
  "tt.call"() <{callee = @worker}> : () -> ()
  "tt.call"() <{callee = @worker}> : () -> ()
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "worker", sym_visibility = "private"}> ({
  "tt.call"() <{callee = @helper}> : () -> ()
  "tt.return"() : () -> ()
}) {tle.warps = 1 : i32, tle.worker = 1 : i32} : () -> ()
"tt.func"() <{sym_name = "helper", sym_visibility = "private"}> ({
  "tt.return"() : () -> ()
}) {tle.warps = 1 : i32} : () -> ()
// CHECK: callee = @worker}
// CHECK-NEXT: callee = @"worker_copy1"
// CHECK: sym_name = "worker_copy1"
// CHECK: callee = @helper}
// CHECK: sym_name = "worker"
// CHECK: callee = @"helper_copy1"

// --- a helper is inlined, and a worker is not
// RUN: inline-helpers
"tt.func"() <{sym_name = "kernel"}> ({
^bb0(%n: i32):
  "tt.call"(%n) <{callee = @worker}> : (i32) -> ()
  "tle.fork"() <{warps = [1], registers = [24], names = "a,worker"}> : () -> ()
  "tle.join"() : () -> ()
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "worker", sym_visibility = "private"}> ({
^bb0(%m: i32):
  %twice = "tt.call"(%m) <{callee = @helper}> : (i32) -> i32
  "tt.print"(%twice) : (i32) -> ()
  "tt.return"() : () -> ()
}) {tle.warps = 1 : i32, tle.worker = 1 : i32} : () -> ()
"tt.func"() <{sym_name = "helper", sym_visibility = "private"}> ({
^bb0(%x: i32):
  %sum = "arith.addi"(%x, %x) : (i32, i32) -> i32
  "tt.return"(%sum) : (i32) -> ()
}) {tle.warps = 1 : i32} : () -> ()
// CHECK: callee = @worker
// CHECK: %[[SUM:.*]] = "arith.addi"
// CHECK-NEXT: "tt.print"(%[[SUM]])
// CHECK-NOT: helper

// --- without partitions a helper stays a function
// RUN: inline-helpers
"tt.func"() <{sym_name = "kernel"}> ({
  "tt.call"() <{callee = @helper}> : () -> ()
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "helper", sym_visibility = "private"}> ({
  "tt.return"() : () -> ()
}) : () -> ()
// CHECK: callee = @helper
// CHECK: sym_name = "helper"

// --- a worker captures only what it cannot compute, and the default partition yields what is used later
// RUN: form-partitions
"tt.func"() <{sym_name = "kernel"}> ({
^bb0(%n: i32):
  %a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
  %five = "arith.constant"() <{value = 5 : i32}> : () -> i32
  "tt.call"(%a, %five, %n) <{callee = @worker}> : (!tt.ptr<i32>, i32, i32) -> ()
  "tle.fork"() <{warps = [2], registers = [40], names = "square,worker"}> : () -> ()
  %square = "arith.muli"(%n, %n) : (i32, i32) -> i32
  "tle.join"() : () -> ()
  "tt.print"(%square) : (i32) -> ()
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "worker", sym_visibility = "private"}> ({
^bb0(%p: !tt.ptr<i32>, %k: i32, %m: i32):
  "tt.print"(%p, %k, %m) : (!tt.ptr<i32>, i32, i32) -> ()
  "tt.return"() : () -> ()
}) {tle.warps = 2 : i32, tle.worker = 1 : i32} : () -> ()
// CHECK: %[[OUT:.*]] = "ttg.warp_specialize"(%0) <{partitionNumWarps = array<i32: 2>, requestedRegisters = array<i32: 40>}>
// CHECK: %[[SQUARE:.*]] = "arith.muli"
// CHECK-NEXT: "ttg.warp_yield"(%[[SQUARE]])
// CHECK: %[[BASE:.*]] = "tle.base"() <{buffer = 0}>
// CHECK-NEXT: %[[FIVE:.*]] = "arith.constant"
// CHECK-NEXT: "tt.print"(%[[BASE]], %[[FIVE]],
// CHECK-NEXT: ttg.warp_return
// CHECK: "tt.print"(%[[OUT]])
// CHECK-NOT: tt.func
// CHECK: tle_partitions: {{.*}}"name": "worker", "warps": 2, "first_warp": 4, "registers": 40

// --- a dot whose sums do not fit its worker's registers
// RUN: form-partitions
"tt.func"() <{sym_name = "kernel"}> ({
  "tt.call"() <{callee = @worker}> : () -> ()
  "tle.fork"() <{warps = [4], registers = [128], names = "a,worker"}> : () -> ()
  "tle.join"() : () -> ()
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "worker", sym_visibility = "private"}> ({
  %at, %sums = "test.values"() : () -> (i32, tensor<64x256xf32>)
  %d = "tle.dot"(%at, %at, %sums) <{buffers = [0, 1], along_depth = [1, 0], depth = 16, left_element = "f16", right_element = "f16"}> : (i32, i32, tensor<64x256xf32>) -> tensor<64x256xf32> loc(#seventh)
  "tt.return"() : () -> ()
}) {tle.warps = 4 : i32, tle.worker = 1 : i32} : () -> ()
// CHECK: error: {{.*}}k.py:7:1: this dot needs 144 registers a thread or more, and its partition has 128
