// Calls to functions that are not inlined.
#swizzled = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>

// --- one that may use scratch memory gets a barrier on each side
// RUN: place-buffers isolate-calls
"tt.func"() <{sym_name = "kernel"}> ({
^bb0(%n: i32, %on: i1):
  %a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  "tt.call"() <{callee = @helper}> : () -> ()
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "helper", sym_visibility = "private"}> ({
  %tile = "ttg.local_alloc"() : () -> !ttg.memdesc<64x64xf16, #swizzled, #ttg.shared_memory, mutable>
  "tt.return"() : () -> ()
}) : () -> ()
// CHECK: gpu.barrier
// CHECK-NEXT: tt.call{{.*}}allocation.offset = 0
// CHECK-NEXT: gpu.barrier

// --- another gets none
// RUN: place-buffers isolate-calls
"tt.func"() <{sym_name = "kernel"}> ({
^bb0(%n: i32, %on: i1):
  %a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  "tt.call"() <{callee = @helper}> : () -> ()
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "helper", sym_visibility = "private"}> ({
  "tt.return"() : () -> ()
}) : () -> ()
// CHECK: tle.store
// CHECK-NEXT: tt.call
// CHECK-NEXT: tt.return

// --- only callees are marked convergent
// RUN: mark-convergent
"tt.func"() <{sym_name = "kernel"}> ({
^bb0(%n: i32, %on: i1):
  %a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  "tt.call"() <{callee = @helper}> : () -> ()
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "helper", sym_visibility = "private"}> ({
  "tt.return"() : () -> ()
}) : () -> ()
// CHECK-NOT: convergent
// CHECK: sym_name = "helper"
// CHECK: llvm.convergent

// --- an arena of 512 bytes is padded for the callee's swizzle, which is checked too
// RUN: read-layouts place-buffers lower align-frames
"tt.func"() <{sym_name = "kernel"}> ({
^bb0(%n: i32, %on: i1):
  %a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  "tt.call"() <{callee = @helper}> : () -> ()
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "helper", sym_visibility = "private"}> ({
  %tile = "ttg.local_alloc"() : () -> !ttg.memdesc<64x64xf16, #swizzled, #ttg.shared_memory, mutable>
  "tt.return"() : () -> ()
}) : () -> ()
// CHECK: ttg.local_alloc{{.*}}alignment = 1024{{.*}}!ttg.memdesc<64x16xi8
// CHECK: sym_name = "helper"
// CHECK: tt.assert{{.*}}misaligned
