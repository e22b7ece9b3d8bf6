// Which accesses become `tle` ops, and which buffers they name.
// RUN: raise-accesses

// --- only local accesses are raised
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"tt.store"(%global, %n) : (!tt.ptr<i32>, i32) -> ()
"tt.store"(%a, %n) : (!tt.ptr<i32>, i32) -> ()
// CHECK: "tt.store"
// CHECK: "tle.store"{{.*}}buffers = [0]

// --- a select may be either buffer
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%b = "tle.alloc"() <{id = 1, label = "b", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%p = "arith.select"(%on, %a, %b) : (i1, !tt.ptr<i32>, !tt.ptr<i32>) -> !tt.ptr<i32>
"tt.store"(%p, %n) : (!tt.ptr<i32>, i32) -> ()
// CHECK: "tle.store"{{.*}}buffers = [0, 1]

// --- a branch
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%b = "tle.alloc"() <{id = 1, label = "b", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%p = "scf.if"(%on) ({
  "scf.yield"(%a) : (!tt.ptr<i32>) -> ()
}, {
  "scf.yield"(%b) : (!tt.ptr<i32>) -> ()
}) : (i1) -> !tt.ptr<i32>
"tt.store"(%p, %n) : (!tt.ptr<i32>, i32) -> ()
// CHECK: "tle.store"{{.*}}buffers = [0, 1]

// --- a loop that swaps its buffers
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%b = "tle.alloc"() <{id = 1, label = "b", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%last:2 = "scf.for"(%n, %n, %n, %a, %b) ({
^bb0(%step: i32, %p: !tt.ptr<i32>, %q: !tt.ptr<i32>):
  "tt.store"(%p, %n) : (!tt.ptr<i32>, i32) -> ()
  "scf.yield"(%q, %p) : (!tt.ptr<i32>, !tt.ptr<i32>) -> ()
}) : (i32, i32, i32, !tt.ptr<i32>, !tt.ptr<i32>) -> (!tt.ptr<i32>, !tt.ptr<i32>)
// CHECK: "tle.store"{{.*}}buffers = [0, 1]

// --- a call
"tt.func"() <{sym_name = "kernel"}> ({
^bb0(%n: i32):
  %a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
  %b = "tle.alloc"() <{id = 1, label = "b", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
  "tt.call"(%b, %n) <{callee = @writer}> : (!tt.ptr<i32>, i32) -> ()
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "writer", sym_visibility = "private"}> ({
^bb0(%p: !tt.ptr<i32>, %n: i32):
  "tt.store"(%p, %n) : (!tt.ptr<i32>, i32) -> ()
  "tt.return"() : () -> ()
}) : () -> ()
// CHECK: sym_name = "writer"
// CHECK: "tle.store"{{.*}}buffers = [1]

// --- an offset added to the address as an integer
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%bits = "tt.ptr_to_int"(%a) : (!tt.ptr<i32>) -> i64
%by = "arith.extsi"(%n) : (i32) -> i64
%moved = "arith.addi"(%bits, %by) : (i64, i64) -> i64
%p = "tt.int_to_ptr"(%moved) : (i64) -> !tt.ptr<i32>
"tt.store"(%p, %n) : (!tt.ptr<i32>, i32) -> ()
// CHECK: "tle.store"{{.*}}buffers = [0]

// --- any other arithmetic loses the buffer
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%bits = "tt.ptr_to_int"(%a) : (!tt.ptr<i32>) -> i64
%by = "arith.extsi"(%n) : (i32) -> i64
%moved = "arith.muli"(%bits, %by) : (i64, i64) -> i64
%p = "tt.int_to_ptr"(%moved) : (i64) -> !tt.ptr<i32>
"tt.store"(%p, %n) : (!tt.ptr<i32>, i32) -> ()
// CHECK: error: {{.*}}its buffer cannot be traced

// --- shared or global
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%p = "arith.select"(%on, %a, %global) : (i1, !tt.ptr<i32>, !tt.ptr<i32>) -> !tt.ptr<i32>
"tt.store"(%p, %n) : (!tt.ptr<i32>, i32) -> ()
// CHECK: error: {{.*}}may point to shared or to global memory

// --- an aligned range is a vector
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%i = "tt.make_range"() <{start = 64 : i32, end = 128 : i32}> : () -> tensor<64xi32>
%base = "tt.splat"(%a) : (!tt.ptr<i32>) -> tensor<64x!tt.ptr<i32>>
%p = "tt.addptr"(%base, %i) : (tensor<64x!tt.ptr<i32>>, tensor<64xi32>) -> tensor<64x!tt.ptr<i32>>
"tt.store"(%p, %i) : (tensor<64x!tt.ptr<i32>>, tensor<64xi32>) -> ()
// CHECK: "tle.store"{{.*}}extent = [256, 512], vector = [4], distinct = 1

// --- a misaligned one is not
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%i = "tt.make_range"() <{start = 1 : i32, end = 65 : i32}> : () -> tensor<64xi32>
%base = "tt.splat"(%a) : (!tt.ptr<i32>) -> tensor<64x!tt.ptr<i32>>
%p = "tt.addptr"(%base, %i) : (tensor<64x!tt.ptr<i32>>, tensor<64xi32>) -> tensor<64x!tt.ptr<i32>>
"tt.store"(%p, %i) : (tensor<64x!tt.ptr<i32>>, tensor<64xi32>) -> ()
// CHECK: "tle.store"{{.*}}extent = [4, 260], vector = [1]

// --- one that leaves the buffer is refused
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%i = "tt.make_range"() <{start = 96 : i32, end = 160 : i32}> : () -> tensor<64xi32>
%base = "tt.splat"(%a) : (!tt.ptr<i32>) -> tensor<64x!tt.ptr<i32>>
%p = "tt.addptr"(%base, %i) : (tensor<64x!tt.ptr<i32>>, tensor<64xi32>) -> tensor<64x!tt.ptr<i32>>
"tt.store"(%p, %i) : (tensor<64x!tt.ptr<i32>>, tensor<64xi32>) -> ()
// CHECK: error: {{.*}}covers bytes 384 to 639 of a buffer of 512 bytes
