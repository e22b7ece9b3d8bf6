// What the dialect's verifiers refuse.
// RUN: verify

// --- alloc: alignment
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 24, sync = "auto"}> : () -> !tt.ptr<i32>
// CHECK: error: {{.*}}alignment must be a power of two

// --- alloc: offset
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto", offset = 8}> : () -> !tt.ptr<i32>
// CHECK: error: {{.*}}offset must be a multiple of alignment

// --- alloc: a missing property
%a = "tle.alloc"() <{size = 4, alignment = 16}> : () -> !tt.ptr<i32>
// CHECK: error: {{.*}}sync

// --- load: mask
%1 = "tle.load"(%n, %n, %n) <{buffers = [0]}> : (i32, i32, i32) -> i32
// CHECK: error: {{.*}}the mask must be i1

// --- store: buffers
"tle.store"(%n, %on, %n) <{buffers = []}> : (i32, i1, i32) -> ()
// CHECK: error: {{.*}}an access must name a buffer

// --- atomic: kind
%1 = "tle.atomic"(%n, %on, %n) <{buffers = [0], kind = "mul", element = "i32", ordering = "relaxed"}> : (i32, i1, i32) -> i32
// CHECK: error: {{.*}}kind must be one of

// --- atomic: operands of cas
%1 = "tle.atomic"(%n, %on, %n) <{buffers = [0], kind = "cas", element = "i32", ordering = "relaxed"}> : (i32, i1, i32) -> i32
// CHECK: error: {{.*}}expected 2 data operands

// --- cumsum: axis
%v = "tt.splat"(%n) : (i32) -> tensor<64xi32>
%s:2 = "tle.cumsum"(%v) <{axis = 1, reverse = 0}> : (tensor<64xi32>) -> (tensor<64xi32>, i32)
// CHECK: error: {{.*}}axis must be a dimension

// --- cumsum: total
%v = "tt.splat"(%n) : (i32) -> tensor<64xi32>
%s:2 = "tle.cumsum"(%v) <{axis = 0, reverse = 0}> : (tensor<64xi32>) -> (tensor<64xi32>, i64)
// CHECK: error: {{.*}}the total must lack just the axis

// --- extract_tile: shape
%v = "tt.splat"(%n) : (i32) -> tensor<64xi32>
%t = "tle.extract_tile"(%v, %n) : (tensor<64xi32>, i32) -> tensor<24xi32>
// CHECK: error: {{.*}}the tile must divide the source

// --- insert_tile: result
%v = "tt.splat"(%n) : (i32) -> tensor<64xi32>
%t = "tle.insert_tile"(%v, %v, %n) : (tensor<64xi32>, tensor<64xi32>, i32) -> tensor<32xi32>
// CHECK: error: {{.*}}the result must have the input's type

// --- a region of an op that nobody has declared
"vendor.repeat"() ({
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  "vendor.end"() : () -> ()
}) : () -> ()
// CHECK: error: {{.*}}does not know how vendor.repeat runs the code in it

// --- such a region may hold Triton's ops
"vendor.repeat"() ({
  "tt.store"(%global, %n) : (!tt.ptr<i32>, i32) -> ()
  "vendor.end"() : () -> ()
}) : () -> ()
// CHECK: vendor.repeat
// CHECK: tt.store
