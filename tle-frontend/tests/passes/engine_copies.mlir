// Which of a descriptor's loads and stores go to the copy engine.
// RUN: use-engines
// MODULE: tle.concurrent
%tile = "tle.alloc"() <{id = 0, label = "tile", size = 8192, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i16>
%matrix, %bits, %some = "test.values"() : () -> (!tt.tensordesc<tensor<64x64xi16>>, tensor<64x64xi16>, tensor<64x64xi1>)
%at = "tt.splat"(%n) : (i32) -> tensor<64x64xi32>
%all = "arith.constant"() <{value = dense<true> : tensor<64x64xi1>}> : () -> tensor<64x64xi1>

// --- a block that a commit publishes lands without the threads
%slot = "tle.held"(%n, %n) <{side = "writer", id = 2, buffers = [1]}> : (i32, i32) -> !tt.ptr<i16>
%block = "tt.descriptor_load"(%matrix, %n, %n) : (!tt.tensordesc<tensor<64x64xi16>>, i32, i32) -> tensor<64x64xi16>
"tle.store"(%at, %all, %block) <{buffers = [0], block = [128, 2], known = [0, 0], element = "i16", held = 2}> : (tensor<64x64xi32>, tensor<64x64xi1>, tensor<64x64xi16>) -> ()
"tle.arrive"(%n) <{count = 1, call = "commit", end = "", buffers = [1]}> : (i32) -> ()
// CHECK: "tle.alloc"{{.*}}swizzle = [128, 64, 128], exclusive = 1
// CHECK-NOT: {{tt.descriptor_load|tle.store|tle.held}}
// CHECK: "tle.bulk_load"{{.*}}cells = [1], rows = 64, row_bytes = 128, buffers = [0]
// CHECK-NEXT: tle.arrive

// --- not if the writer reads it first
%slot = "tle.held"(%n, %n) <{side = "writer", id = 2, buffers = [1]}> : (i32, i32) -> !tt.ptr<i16>
%block = "tt.descriptor_load"(%matrix, %n, %n) : (!tt.tensordesc<tensor<64x64xi16>>, i32, i32) -> tensor<64x64xi16>
"tle.store"(%at, %all, %block) <{buffers = [0], block = [128, 2], known = [0, 0], element = "i16", held = 2}> : (tensor<64x64xi32>, tensor<64x64xi1>, tensor<64x64xi16>) -> ()
%first = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
"tle.arrive"(%n) <{count = 1, call = "commit", end = "", buffers = [1]}> : (i32) -> ()
// CHECK: tt.descriptor_load
// CHECK-NEXT: tle.store
// CHECK: "declined": "it has no barrier, and no commit follows it before the stage is used"

// --- nor if global memory is written on the way
%slot = "tle.held"(%n, %n) <{side = "writer", id = 2, buffers = [1]}> : (i32, i32) -> !tt.ptr<i16>
%block = "tt.descriptor_load"(%matrix, %n, %n) : (!tt.tensordesc<tensor<64x64xi16>>, i32, i32) -> tensor<64x64xi16>
"tt.store"(%global, %n) : (!tt.ptr<i32>, i32) -> ()
"tle.store"(%at, %all, %block) <{buffers = [0], block = [128, 2], known = [0, 0], element = "i16", held = 2}> : (tensor<64x64xi32>, tensor<64x64xi1>, tensor<64x64xi16>) -> ()
"tle.arrive"(%n) <{count = 1, call = "commit", end = "", buffers = [1]}> : (i32) -> ()
// CHECK-NOT: tle.bulk_load
// CHECK: "declined": "global memory may change between the load and the store"

// --- a buffer whose writer may skip elements starts at zero
%slot = "tle.held"(%n, %n) <{side = "writer", id = 2, buffers = [1]}> : (i32, i32) -> !tt.ptr<i16>
"tle.store"(%at, %some, %bits) <{buffers = [0], block = [128, 2], known = [0, 0], element = "i16", held = 2}> : (tensor<64x64xi32>, tensor<64x64xi1>, tensor<64x64xi16>) -> ()
// CHECK: tle.alloc
// CHECK-NEXT: "tle.clear"() <{buffers = [0]}>

// --- a block is stored straight from its buffer
%block = "tle.load"(%at, %all, %bits) <{buffers = [0], block = [128, 2], known = [0, 0], element = "i16"}> : (tensor<64x64xi32>, tensor<64x64xi1>, tensor<64x64xi16>) -> tensor<64x64xi16>
"tt.descriptor_store"(%matrix, %block, %n, %n) : (!tt.tensordesc<tensor<64x64xi16>>, tensor<64x64xi16>, i32, i32) -> ()
// CHECK: "tle.bulk_store"{{.*}}rows = 64, row_bytes = 128, buffers = [0]
// CHECK-NOT: tt.descriptor_store

// --- not if another partition may refill that in between
%block = "tle.load"(%at, %all, %bits) <{buffers = [0], block = [128, 2], known = [0, 0], element = "i16"}> : (tensor<64x64xi32>, tensor<64x64xi1>, tensor<64x64xi16>) -> tensor<64x64xi16>
"tle.arrive"(%n) <{count = 1, buffers = [1]}> : (i32) -> ()
"tt.descriptor_store"(%matrix, %block, %n, %n) : (!tt.tensordesc<tensor<64x64xi16>>, tensor<64x64xi16>, i32, i32) -> ()
// CHECK: tt.descriptor_store
// CHECK: "declined": "the buffer may change between the load and the store"
