// The layouts of a started dot's tensors, and the way of its sums to global memory.
// RUN: read-layouts arrange-dots
// MODULE: tle.concurrent
#sums = #ttg.linear<{register = [[0, 1], [8, 0]], lane = [[0, 2], [0, 4], [1, 0], [2, 0], [4, 0]], warp = [[16, 0], [32, 0]], block = []}>
#rows = #ttg.blocked<{sizePerThread = [1, 4], threadsPerWarp = [16, 2], warpsPerCTA = [4, 1], order = [1, 0]}>

// --- sums in the tensor cores' layout stay there, and run on
%sums = "test.value"() : () -> tensor<64x8xf32, #sums>
%d = "tle.dot"(%n, %n, %sums) <{buffers = [0, 1], along_depth = [1, 0], depth = 16, left_element = "f16", right_element = "f16"}> : (i32, i32, tensor<64x8xf32, #sums>) -> tensor<64x8xf32, #sums>
%done = "tle.ready"(%d) : (tensor<64x8xf32, #sums>) -> tensor<64x8xf32, #sums>
// CHECK: test.value
// CHECK-NEXT: tle.dot
// CHECK-NEXT: tle.ready

// --- sums that are cast to 16 bits are pinned again
%sums = "test.value"() : () -> tensor<64x8xf32, #sums>
%d = "tle.dot"(%n, %n, %sums) <{buffers = [0, 1], along_depth = [1, 0], depth = 16, left_element = "f16", right_element = "f16"}> : (i32, i32, tensor<64x8xf32, #sums>) -> tensor<64x8xf32, #sums>
%done = "tle.ready"(%d) : (tensor<64x8xf32, #sums>) -> tensor<64x8xf32, #sums>
%half = "arith.truncf"(%done) : (tensor<64x8xf32, #sums>) -> tensor<64x8xf16, #sums>
// CHECK: arith.truncf
// CHECK-NEXT: "tle.ready"{{.*}}xf16

// --- others are converted both ways, so the dot is waited for at once
%sums = "test.value"() : () -> tensor<64x8xf32, #rows>
%d = "tle.dot"(%n, %n, %sums) <{buffers = [0, 1], along_depth = [1, 0], depth = 16, left_element = "f16", right_element = "f16"}> : (i32, i32, tensor<64x8xf32, #rows>) -> tensor<64x8xf32, #rows>
"tt.print"(%d) : (tensor<64x8xf32, #rows>) -> ()
// CHECK: "ttg.convert_layout"{{.*}}-> (tensor<64x8xf32, #ttg.linear
// CHECK-NEXT: tle.dot
// CHECK-NEXT: "tle.wait_dots"() <{pendings = 0
// CHECK-NEXT: tle.ready
// CHECK-NEXT: "ttg.convert_layout"{{.*}}-> (tensor<64x8xf32, #rows>)

// --- a factor that the loop does not change is rearranged before it
%a, %sums = "test.values"() : () -> (tensor<64x16xf16, #rows>, tensor<64x8xf32, #sums>)
"scf.for"(%n, %n, %n) ({
^bb0(%i: i32):
  "tle.factor"(%a) : (tensor<64x16xf16, #rows>) -> ()
  %d = "tle.dot"(%n, %n, %sums) <{buffers = [1], along_depth = [0], depth = 16, left_element = "f16", right_element = "f16"}> : (i32, i32, tensor<64x8xf32, #sums>) -> tensor<64x8xf32, #sums>
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
// CHECK: %[[A:.*]] = "ttg.convert_layout"
// CHECK-NEXT: scf.for
// CHECK-NOT: tle.factor
// CHECK: "tle.dot"({{.*}}, %[[A]])

// --- with room to rearrange the sums, their store is Triton's
// RUN: keep-sums-in-place
%a = "tle.alloc"() <{id = 0, label = "a", size = 32768, alignment = 16, sync = "auto"}> : () -> !tt.ptr<f16>
%to, %sums = "test.values"() : () -> (tensor<64x64x!tt.ptr<f32>>, tensor<64x64xf32>)
%d = "tle.dot"(%n, %n, %sums) <{buffers = [0, 1], along_depth = [1, 0], depth = 16, left_element = "f16", right_element = "f16"}> : (i32, i32, tensor<64x64xf32>) -> tensor<64x64xf32>
%done = "tle.ready"(%d) : (tensor<64x64xf32>) -> tensor<64x64xf32>
"tt.store"(%to, %done) <{cache = 2 : i32}> : (tensor<64x64x!tt.ptr<f32>>, tensor<64x64xf32>) -> ()
// CHECK: tt.store

// --- without, it is hidden from Triton, unlike other stores
// RUN: keep-sums-in-place
%a = "tle.alloc"() <{id = 0, label = "a", size = 57344, alignment = 16, sync = "auto"}> : () -> !tt.ptr<f16>
%to, %sums = "test.values"() : () -> (tensor<64x64x!tt.ptr<f32>>, tensor<64x64xf32>)
%d = "tle.dot"(%n, %n, %sums) <{buffers = [0, 1], along_depth = [1, 0], depth = 16, left_element = "f16", right_element = "f16"}> : (i32, i32, tensor<64x64xf32>) -> tensor<64x64xf32>
%done = "tle.ready"(%d) : (tensor<64x64xf32>) -> tensor<64x64xf32>
"tt.store"(%to, %done) <{cache = 2 : i32}> : (tensor<64x64x!tt.ptr<f32>>, tensor<64x64xf32>) -> ()
"tt.store"(%to, %sums) : (tensor<64x64x!tt.ptr<f32>>, tensor<64x64xf32>) -> ()
// CHECK: "tle.direct_store"{{.*}}text = "cache = 2 : i32"
// CHECK-NEXT: tt.store

// --- a hidden store comes back with its properties
// RUN: restore-stores
"tle.direct_store"(%global, %n) <{text = "cache = 2 : i32"}> : (!tt.ptr<i32>, i32) -> ()
// CHECK: "tt.store"(%2, %0) <{cache = 2 : i32}>
