// Atomics that take effect in the order of their elements.
#vectors = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [2, 16], warpsPerCTA = [4, 1], order = [1, 0]}>

// --- a request moves onto its atomic
// RUN: order-atomics
%old = "tle.atomic"(%n, %on, %n) <{buffers = [0], kind = "add", element = "i32", ordering = "relaxed"}> : (i32, i1, i32) -> i32
%same = "tle.in_order"(%old) <{bits = 5}> : (i32) -> i32
"test.use"(%same) : (i32) -> ()
// CHECK: [[OLD:%[0-9]+]] = "tle.atomic"{{.*}}in_order = 5
// CHECK-NEXT: "test.use"([[OLD]])

// --- each row goes to a warp, and its neighbours to neighbouring lanes
// RUN: stripe-atomics
%words = "test.value"() : () -> tensor<4x64xi32, #vectors>
%mask = "test.value"() : () -> tensor<4x64xi1, #vectors>
%old = "tle.atomic"(%words, %mask, %words) <{buffers = [0], kind = "add", element = "i32", ordering = "relaxed", in_order = 5}> : (tensor<4x64xi32, #vectors>, tensor<4x64xi1, #vectors>, tensor<4x64xi32, #vectors>) -> tensor<4x64xi32, #vectors>
"test.use"(%old) : (tensor<4x64xi32, #vectors>) -> ()
// CHECK: "tle.atomic"{{.*}}sizePerThread = [1, 1], threadsPerWarp = [1, 32], warpsPerCTA = [4, 1]
// CHECK-NEXT: "ttg.convert_layout"{{.*}}-> (tensor<4x64xi32, #vectors>)
// CHECK-NEXT: test.use
