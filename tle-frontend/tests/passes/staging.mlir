// Staged buffers: from whole-slot accesses to Triton's descriptors and asynchronous copies.
#four = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>

// --- a staged value is written to a slot and read back
// RUN: drop-hints stage-buffers
%g = "tt.splat"(%global) : (!tt.ptr<i32>) -> tensor<512x!tt.ptr<i32>>
%x = "tt.load"(%g) <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (tensor<512x!tt.ptr<i32>>) -> tensor<512xi32>
%y = "tle.stage"(%x) : (tensor<512xi32>) -> tensor<512xi32>
"tt.print"(%y) : (tensor<512xi32>) -> ()
// CHECK: %[[X:.*]] = "tt.load"
// CHECK: "tle.write_slot"(%{{.*}}, %[[X]]) <{{.*}}slots = 1
// CHECK-NEXT: %[[Y:.*]] = "tle.read_slot"
// CHECK-NEXT: "tt.print"(%[[Y]])

// --- in a loop of Triton's own, the pipeliner stages it
// RUN: drop-hints
"scf.for"(%n, %n, %n) ({
^bb0(%i: i32):
  %g = "tt.splat"(%global) : (!tt.ptr<i32>) -> tensor<512x!tt.ptr<i32>>
  %x = "tt.load"(%g) <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (tensor<512x!tt.ptr<i32>>) -> tensor<512xi32>
  %y = "tle.stage"(%x) : (tensor<512xi32>) -> tensor<512xi32>
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
// CHECK-NOT: tle.stage
// CHECK: }) {tt.num_stages = 2 : i32} :

// --- a buffer becomes a descriptor with all its slots
// RUN: lower-staged-buffers
%g = "tt.splat"(%global) : (!tt.ptr<i32>) -> tensor<512x!tt.ptr<i32>, #four>
%x = "tt.load"(%g) <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (tensor<512x!tt.ptr<i32>, #four>) -> tensor<512xi32, #four>
"tle.write_slot"(%n, %x) <{buffer = 0, slots = 2, label = "ring", origin = "k.py:1:1", rounding = "", vector = 4, pieces = [4, 4, 4]}> : (i32, tensor<512xi32, #four>) -> ()
%y = "tle.read_slot"(%n) <{buffer = 0, slots = 2, label = "ring", origin = "k.py:1:1", rounding = ""}> : (i32) -> tensor<512xi32, #four>
"tt.print"(%y) : (tensor<512xi32, #four>) -> ()
// CHECK: %[[RING:.*]] = "ttg.local_alloc"() : () -> (!ttg.memdesc<2x512xi32
// CHECK: "ttg.memdesc_index"(%[[RING]],
// CHECK-NEXT: ttg.local_store
// CHECK: ttg.local_load
// CHECK: "ttg.local_dealloc"(%[[RING]])
// CHECK: tle_tiles: {{.*}}"name": "ring"{{.*}}"size": 4096

// --- the vendor turns a load and its store into a copy, which the read waits for
// RUN: lower-staged-buffers overlap
%g = "tt.splat"(%global) : (!tt.ptr<i32>) -> tensor<512x!tt.ptr<i32>, #four>
%x = "tt.load"(%g) <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (tensor<512x!tt.ptr<i32>, #four>) -> tensor<512xi32, #four>
"tle.write_slot"(%n, %x) <{buffer = 0, slots = 2, label = "ring", origin = "k.py:1:1", rounding = "", vector = 4, pieces = [4, 4, 4]}> : (i32, tensor<512xi32, #four>) -> ()
%y = "tle.read_slot"(%n) <{buffer = 0, slots = 2, label = "ring", origin = "k.py:1:1", rounding = ""}> : (i32) -> tensor<512xi32, #four>
"tt.print"(%y) : (tensor<512xi32, #four>) -> ()
// CHECK-NOT: ttg.local_store
// CHECK: ttg.async_copy_global_to_local
// CHECK: {{wait}}
// CHECK: ttg.local_load

// --- the vendor ends a dot that reads registers within its iteration
// RUN: mend
%factor = "test.value"() : () -> tensor<64x16xf16>
%sums = "ttng.warp_group_dot"(%factor) : (tensor<64x16xf16>) -> tensor<64x64xf32>
%done = "ttng.warp_group_dot_wait"(%sums) <{pendings = 1 : i32}> : (tensor<64x64xf32>) -> tensor<64x64xf32>
// CHECK: pendings = 0
