// How `tle` ops are disguised for Triton's passes, and built again.

// --- a scalar access is its pin alone
// RUN: park
%old = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
"tt.store"(%global, %old) : (!tt.ptr<i32>, i32) -> ()
// CHECK: %[[OLD:.*]] = "tt.extern_elementwise"{{.*}}pure = false, symbol = "tle.load"
// CHECK-NEXT: "tt.store"(%{{.*}}, %[[OLD]])

// --- a tensor's store has a body too, which an assertion keeps alive
// RUN: park
%v = "tt.make_range"() <{start = 0 : i32, end = 128 : i32}> : () -> tensor<128xi32>
%all = "tt.splat"(%on) : (i1) -> tensor<128xi1>
"tle.store"(%v, %all, %v) <{buffers = [0]}> : (tensor<128xi32>, tensor<128xi1>, tensor<128xi32>) -> ()
// CHECK: pure = false, symbol = "tle.store"
// CHECK-NEXT: tt.splat
// CHECK-NEXT: pure = true, symbol = "tle.body"
// CHECK-NEXT: tt.assert{{.*}}tle.keep

// --- pins are numbered, and one more ends their block
// RUN: park number-pins
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
// CHECK: libname = "0"{{.*}}symbol = "tle.store"
// CHECK: libname = "1"{{.*}}symbol = "tle.store"
// CHECK: libname = "2"{{.*}}symbol = "tle.end"

// --- the way back leaves no trace
// RUN: park number-pins check-pins unpark
%v = "tt.make_range"() <{start = 0 : i32, end = 128 : i32}> : () -> tensor<128xi32>
%all = "tt.splat"(%on) : (i1) -> tensor<128xi1>
"tle.store"(%v, %all, %v) <{buffers = [0]}> : (tensor<128xi32>, tensor<128xi1>, tensor<128xi32>) -> ()
// CHECK: %[[V:.*]] = "tt.make_range"
// CHECK-NEXT: %[[ALL:.*]] = "tt.splat"
// CHECK-NEXT: "tle.store"(%[[V]], %[[ALL]], %[[V]]) <{buffers = [0]}>
// CHECK-NEXT: tt.return

// --- only a loop with an access is kept from the pipeliner
// RUN: keep-loops-in-order
"scf.for"(%n, %n, %n) ({
^bb0(%i: i32):
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  "scf.yield"() : () -> ()
}) {tt.num_stages = 3 : i32, tt.flatten} : (i32, i32, i32) -> ()
"scf.for"(%n, %n, %n) ({
^bb0(%j: i32):
  "scf.yield"() : () -> ()
}) {tt.num_stages = 3 : i32, tt.warp_specialize} : (i32, i32, i32) -> ()
// CHECK: }) {tt.num_stages = 1 : i32} :
// CHECK: }) {tt.num_stages = 3 : i32} :

// --- a narrow load behind a carrier is hidden from a dot
// RUN: park shield-factors
%bytes = "tt.splat"(%global) : (!tt.ptr<i32>) -> tensor<16x16x!tt.ptr<i8>>
%narrow = "tt.load"(%bytes) <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (tensor<16x16x!tt.ptr<i8>>) -> tensor<16x16xi8>
%wide = "arith.sitofp"(%narrow) : (tensor<16x16xi8>) -> tensor<16x16xf32>
%s:2 = "tle.cumsum"(%wide) <{axis = 1, reverse = 0}> : (tensor<16x16xf32>) -> (tensor<16x16xf32>, tensor<16xf32>)
%d = "tt.dot"(%s#0, %wide, %wide) : (tensor<16x16xf32>, tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
// CHECK: %[[SHIELD:.*]] = "tt.scan"
// CHECK: tle.shield
// CHECK: "tt.dot"(%[[SHIELD]],

// --- and the shield comes off
// RUN: park shield-factors unshield-factors
%bytes = "tt.splat"(%global) : (!tt.ptr<i32>) -> tensor<16x16x!tt.ptr<i8>>
%narrow = "tt.load"(%bytes) <{operandSegmentSizes = array<i32: 1, 0, 0>}> : (tensor<16x16x!tt.ptr<i8>>) -> tensor<16x16xi8>
%wide = "arith.sitofp"(%narrow) : (tensor<16x16xi8>) -> tensor<16x16xf32>
%s:2 = "tle.cumsum"(%wide) <{axis = 1, reverse = 0}> : (tensor<16x16xf32>) -> (tensor<16x16xf32>, tensor<16xf32>)
%d = "tt.dot"(%s#0, %wide, %wide) : (tensor<16x16xf32>, tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
// CHECK: %[[BODY:.*]] = "tt.extern_elementwise"{{.*}}"tle.body"
// CHECK-NOT: tt.scan
// CHECK: "tt.dot"(%[[BODY]],

// --- beside a dot, a constant mask is hidden
// RUN: hide-masks
%f = "arith.constant"() <{value = dense<1.0> : tensor<16x16xf32>}> : () -> tensor<16x16xf32>
%d = "tt.dot"(%f, %f, %f) : (tensor<16x16xf32>, tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
%mask = "arith.constant"() <{value = dense<true> : tensor<16x16xi1>}> : () -> tensor<16x16xi1>
"tt.print"(%mask) : (tensor<16x16xi1>) -> ()
// CHECK-NOT: dense<true>
// CHECK: %[[BIT:.*]] = "tt.extern_elementwise"{{.*}}"tle.bit"
// CHECK-NEXT: "tt.splat"(%[[BIT]])

// --- and shown again
// RUN: hide-masks restore-constants
%f = "arith.constant"() <{value = dense<1.0> : tensor<16x16xf32>}> : () -> tensor<16x16xf32>
%d = "tt.dot"(%f, %f, %f) : (tensor<16x16xf32>, tensor<16x16xf32>, tensor<16x16xf32>) -> tensor<16x16xf32>
%mask = "arith.constant"() <{value = dense<true> : tensor<16x16xi1>}> : () -> tensor<16x16xi1>
"tt.print"(%mask) : (tensor<16x16xi1>) -> ()
// CHECK: %[[BIT:.*]] = "arith.constant"() <{value = true}>
// CHECK-NEXT: "tt.splat"(%[[BIT]])

// --- a constant is made in the layout that it was converted to
// RUN: restore-constants
%c = "arith.constant"() <{value = dense<7> : tensor<128xi32, #a>}> : () -> tensor<128xi32, #a>
%d = "ttg.convert_layout"(%c) : (tensor<128xi32, #a>) -> tensor<128xi32, #b>
"tt.print"(%d) : (tensor<128xi32, #b>) -> ()
// CHECK-NOT: #a
// CHECK: %[[C:.*]] = "arith.constant"() <{value = dense<7> : tensor<128xi32, #b>}>
// CHECK-NEXT: "tt.print"(%[[C]])
