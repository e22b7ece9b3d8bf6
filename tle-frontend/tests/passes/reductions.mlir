// The layouts in which Triton is given a reduction.
// RUN: arrange-reductions
#gap = #ttg.linear<{register = [], lane = [[1], [0], [2], [4], [8]], warp = [[16], [0]], block = []}>
#adjacent = #ttg.linear<{register = [], lane = [[0], [2], [1], [4], [8]], warp = [[16], [0]], block = []}>

// --- a lane's bit that repeats elements lies between those along the axis
%values = "test.value"() : () -> tensor<32xi32, #gap>
%sum = "tt.reduce"(%values) <{axis = 0 : i32}> ({
^bb0(%a: i32, %b: i32):
  "tt.reduce.return"(%a) : (i32) -> ()
}) : (tensor<32xi32, #gap>) -> i32
// CHECK: "ttg.convert_layout"{{.*}}threadsPerWarp = [32], warpsPerCTA = [4]
// CHECK-NEXT: tt.reduce

// --- adjacent bits may come in any order
%values = "test.value"() : () -> tensor<32xi32, #adjacent>
%sum = "tt.reduce"(%values) <{axis = 0 : i32}> ({
^bb0(%a: i32, %b: i32):
  "tt.reduce.return"(%a) : (i32) -> ()
}) : (tensor<32xi32, #adjacent>) -> i32
// CHECK: test.value
// CHECK-NEXT: tt.reduce
