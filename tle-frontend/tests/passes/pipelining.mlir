// Loops that only read buffers, which Triton may pipeline, and what is said of those that it may not.
%g = "tt.splat"(%global) : (!tt.ptr<i32>) -> tensor<128x!tt.ptr<i32>>

// --- a read floats between two pins around its loop
// RUN: keep-loops-in-order park
"scf.for"(%n, %n, %n) ({
^bb0(%i: i32):
  %x = "tt.load"(%g) <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (tensor<128x!tt.ptr<i32>>) -> tensor<128xi32>
  %y = "tle.read_slot"(%i) <{buffer = 0, slots = 2, label = "t", origin = "", rounding = ""}> : (i32) -> tensor<128xi32>
  "tt.print"(%x, %y) : (tensor<128xi32>, tensor<128xi32>) -> ()
  "scf.yield"() : () -> ()
}) {tt.num_stages = 3 : i32} : (i32, i32, i32) -> ()
// CHECK: pure = false, symbol = "tle.open"
// CHECK-NEXT: scf.for
// CHECK: pure = true, symbol = "tle.guard"
// CHECK: pure = true, symbol = "tle.floating"
// CHECK: }) {tt.num_stages = 3 : i32} :
// CHECK: pure = false, symbol = "tle.close"

// --- in its own iteration it lands without a guard
// RUN: keep-loops-in-order park number-pins check-pins land-reads
"scf.for"(%n, %n, %n) ({
^bb0(%i: i32):
  %x = "tt.load"(%g) <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (tensor<128x!tt.ptr<i32>>) -> tensor<128xi32>
  %y = "tle.read_slot"(%i) <{buffer = 0, slots = 2, label = "t", origin = "", rounding = ""}> : (i32) -> tensor<128xi32>
  "tt.print"(%x, %y) : (tensor<128xi32>, tensor<128xi32>) -> ()
  "scf.yield"() : () -> ()
}) {tt.num_stages = 3 : i32} : (i32, i32, i32) -> ()
// CHECK-NOT: tt.extern_elementwise
// CHECK: scf.for
// CHECK-NEXT: (%[[I:[0-9]*]]: i32
// CHECK-NOT: arith.select
// CHECK: "tle.read_slot"(%[[I]])
// CHECK-NOT: tt.extern_elementwise

// --- a write keeps the loop in order, and its request for stages gets a warning
// RUN: note-requests keep-loops-in-order
"tle.ask_async"() : () -> ()
"scf.for"(%n, %n, %n) ({
^bb0(%i: i32):
  %x = "tt.load"(%g) <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (tensor<128x!tt.ptr<i32>>) -> tensor<128xi32>
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  "tt.print"(%x) : (tensor<128xi32>) -> ()
  "scf.yield"() : () -> ()
}) {tt.num_stages = 3 : i32} : (i32, i32, i32) -> ()
// CHECK-NOT: tle.ask_async
// CHECK: }) {tt.num_stages = 1 : i32} :
// CHECK: tle_slow_paths: {{.*}}writes a buffer
// CHECK: tle_warnings: {{.*}}not pipelined
