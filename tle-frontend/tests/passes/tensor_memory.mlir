// Tensor memory: its limits, its blocks, and one spread for all accesses to a buffer.
// ARCH: 100
#four = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#one = #ttg.blocked<{sizePerThread = [1], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>

// --- a GPU without it
// RUN: check-tensor-memory
// ARCH: 90
%t = "tle.tmem_alloc"() <{elements = 512, bytes = 4, label = "t"}> : () -> i32
// CHECK: error: {{.*}}this GPU has no tensor memory

// --- more than 512 columns
// RUN: check-tensor-memory
%t = "tle.tmem_alloc"() <{elements = 131072, bytes = 4, label = "t"}> : () -> i32
// CHECK: error: {{.*}}t needs 1024 columns

// --- a worker's threads own no part of a buffer
// RUN: check-tensor-memory
"tt.func"() <{sym_name = "kernel"}> ({
  %t = "tle.tmem_alloc"() <{elements = 512, bytes = 4, label = "t"}> : () -> i32
  "tt.call"(%t) <{callee = @worker}> : (i32) -> ()
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "worker", sym_visibility = "private"}> ({
^bb0(%handle: i32):
  %x = "tle.tmem_load"(%handle) : (i32) -> tensor<512xi32>
  "tt.return"() : () -> ()
}) {tle.warps = 4 : i32, tle.worker = 1 : i32} : () -> ()
// CHECK: error: {{.*}}a worker cannot use tensor memory

// --- a block is reserved first and released last
// RUN: place-tensor-memory
%t = "tle.tmem_alloc"() <{elements = 512, bytes = 4, label = "t"}> : () -> i32
%x = "tle.tmem_load"(%t) : (i32) -> tensor<512xi32, #four>
// CHECK: %[[BLOCK:.*]] = "tle.tmem_reserve"() <{columns = [32]
// CHECK-NEXT: "tle.tmem_alloc"(%[[BLOCK]])
// CHECK: "tle.tmem_release"(%[[BLOCK]])
// CHECK-NEXT: tt.return

// --- the access in the loop keeps its layout
// RUN: spread-tensor-memory
%t = "tle.tmem_alloc"() <{elements = 512, bytes = 4, label = "t"}> : () -> i32
%x = "tt.make_range"() <{start = 0 : i32, end = 512 : i32}> : () -> tensor<512xi32, #one>
%each = "tt.splat"(%t) : (i32) -> tensor<512xi32, #one>
"tle.tmem_store"(%each, %x) : (tensor<512xi32, #one>, tensor<512xi32, #one>) -> ()
"scf.for"(%n, %n, %n) ({
^bb0(%i: i32):
  %handle = "tt.splat"(%t) : (i32) -> tensor<512xi32, #four>
  %y = "tle.tmem_load"(%handle) : (tensor<512xi32, #four>) -> tensor<512xi32, #four>
  "tt.print"(%y) : (tensor<512xi32, #four>) -> ()
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
// CHECK: %[[X:.*]] = "ttg.convert_layout"
// CHECK-NEXT: "tle.tmem_store"(%{{.*}}, %[[X]])
// CHECK-NOT: ttg.convert_layout
// CHECK: tle.tmem_load{{.*}}-> (tensor<512xi32, #four>
