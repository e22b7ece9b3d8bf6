// What a kernel with a collective gets.
// RUN: note-collectives shorten-reductions keep-work-in-loops
%values = "test.value"() : () -> tensor<256xi32>

// --- a whole tensor's maximum takes one barrier
"tle.collective"() : () -> ()
%most = "tt.reduce"(%values) <{axis = 0 : i32}> ({
^bb0(%a: i32, %b: i32):
  %c = "arith.maxsi"(%a, %b) : (i32, i32) -> i32
  "tt.reduce.return"(%c) : (i32) -> ()
}) : (tensor<256xi32>) -> i32
// CHECK-NOT: "tle.collective"
// CHECK: "tle.reduce"{{.*}}maxsi
// CHECK: tle_collectives

// --- another combination stays Triton's
"tle.collective"() : () -> ()
%most = "tt.reduce"(%values) <{axis = 0 : i32}> ({
^bb0(%a: i32, %b: i32):
  %c = "arith.maxsi"(%a, %a) : (i32, i32) -> i32
  "tt.reduce.return"(%c) : (i32) -> ()
}) : (tensor<256xi32>) -> i32
// CHECK: tt.reduce

// --- so do those of other kernels
%most = "tt.reduce"(%values) <{axis = 0 : i32}> ({
^bb0(%a: i32, %b: i32):
  %c = "arith.maxsi"(%a, %b) : (i32, i32) -> i32
  "tt.reduce.return"(%c) : (i32) -> ()
}) : (tensor<256xi32>) -> i32
// CHECK: tt.reduce

// --- nothing is hoisted out of a while loop with a scan
"tle.collective"() : () -> ()
"scf.while"() ({
  "scf.condition"(%on) : (i1) -> ()
}, {
  %before, %total = "tle.cumsum"(%values) <{axis = 0, reverse = 0}> : (tensor<256xi32>) -> (tensor<256xi32>, i32)
  "scf.yield"() : () -> ()
}) : () -> ()
// CHECK: licm = <disable = true>
