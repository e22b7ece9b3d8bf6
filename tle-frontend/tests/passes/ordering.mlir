// Copies that run on while the threads do, and the fences and waits that order them with the threads' accesses.
// MODULE: tle.concurrent
#four = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>
#wide = #ttg.nvmma_shared<{swizzlingByteWidth = 128, transposed = false, elementBitWidth = 16}>
#narrow = #ttg.nvmma_shared<{swizzlingByteWidth = 64, transposed = false, elementBitWidth = 16}>
%tile = "tle.alloc"() <{id = 0, label = "tile", size = 8192, alignment = 1024, sync = "auto", swizzle = [128, 64, 128]}> : () -> !tt.ptr<f16>
%address = "arith.extsi"(%n) : (i32) -> i64

// --- a descriptor that swizzles as its buffer does
// RUN: check-descriptors
%matrix = "test.value"() : () -> !tt.tensordesc<tensor<64x64xf16, #wide>>
%pointer = "builtin.unrealized_conversion_cast"(%matrix) : (!tt.tensordesc<tensor<64x64xf16, #wide>>) -> !llvm.ptr
%number = "llvm.ptrtoint"(%pointer) : (!llvm.ptr) -> i64
"tle.bulk_store"(%n, %number) <{buffers = [0], rows = 64, row_bytes = 128, element_bytes = 2}> : (i32, i64) -> ()
// CHECK: tle.bulk_store

// --- one that does not
// RUN: check-descriptors
%matrix = "test.value"() : () -> !tt.tensordesc<tensor<64x64xf16, #narrow>>
%pointer = "builtin.unrealized_conversion_cast"(%matrix) : (!tt.tensordesc<tensor<64x64xf16, #narrow>>) -> !llvm.ptr
%number = "llvm.ptrtoint"(%pointer) : (!llvm.ptr) -> i64
"tle.bulk_store"(%n, %number) <{buffers = [0], rows = 64, row_bytes = 128, element_bytes = 2}> : (i32, i64) -> ()
// CHECK: error: {{.*}}give the copy its own

// --- a marked store and its load become a copy, which the commit waits for and the reader fences
// RUN: read-layouts start-thread-copies insert-fences
%from, %at = "test.values"() : () -> (tensor<512x!tt.ptr<i32>, #four>, tensor<512xi32, #four>)
%all = "arith.constant"() <{value = dense<true> : tensor<512xi1, #four>}> : () -> tensor<512xi1, #four>
%x = "tt.load"(%from) : (tensor<512x!tt.ptr<i32>, #four>) -> tensor<512xi32, #four>
"tle.store"(%at, %all, %x) <{buffers = [0], vector = [4], element = "i32", ahead = [2, 1]}> : (tensor<512xi32, #four>, tensor<512xi1, #four>, tensor<512xi32, #four>) -> ()
"tle.arrive"(%n) <{count = 1, call = "commit", end = "", buffers = [1]}> : (i32) -> ()
"tle.wait"(%n, %n) <{call = "wait", end = "reader", buffers = [1]}> : (i32, i32) -> ()
// CHECK-NOT: tt.load
// CHECK: "tle.copy"{{.*}}vector = [2]
// CHECK-NEXT: "tle.arrive"{{.*}}after_copies = 1
// CHECK-NEXT: tle.wait
// CHECK-NEXT: tle.fence
// CHECK: tle_engines: [{"what": "cp.async"

// --- not if the loaded value has another use
// RUN: read-layouts start-thread-copies
%from, %at = "test.values"() : () -> (tensor<512x!tt.ptr<i32>, #four>, tensor<512xi32, #four>)
%all = "arith.constant"() <{value = dense<true> : tensor<512xi1, #four>}> : () -> tensor<512xi1, #four>
%x = "tt.load"(%from) : (tensor<512x!tt.ptr<i32>, #four>) -> tensor<512xi32, #four>
"tle.store"(%at, %all, %x) <{buffers = [0], vector = [4], element = "i32", ahead = [4, 1]}> : (tensor<512xi32, #four>, tensor<512xi1, #four>, tensor<512xi32, #four>) -> ()
"tt.print"(%x) : (tensor<512xi32, #four>) -> ()
"tle.arrive"(%n) <{count = 1, call = "commit", end = "", buffers = [1]}> : (i32) -> ()
// CHECK: tt.load
// CHECK-NEXT: tle.store
// CHECK-NOT: after_copies

// --- a copy out runs on until its buffer is written, or the kernel ends
// RUN: drain-stores
"tle.bulk_store"(%n, %address) <{buffers = [0], rows = 64, row_bytes = 128, element_bytes = 2}> : (i32, i64) -> ()
%old = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
// CHECK: tle.bulk_store
// CHECK-NEXT: tle.load
// CHECK-NEXT: tle.drain
// CHECK-NEXT: tle.store
// CHECK-NEXT: tle.drain
// CHECK-NEXT: tt.return

// --- if another partition uses the buffer, it ends at once
// RUN: drain-stores
"ttg.warp_specialize"(%n, %on) <{partitionNumWarps = array<i32: 2>}> ({
  "tle.bulk_store"(%n, %address) <{buffers = [0], rows = 64, row_bytes = 128, element_bytes = 2}> : (i32, i64) -> ()
  "ttg.warp_yield"() : () -> ()
}, {
  "ttg.warp_specialize.partitions"() ({
  ^bb0(%m: i32, %if: i1):
    "tle.store"(%m, %if, %m) <{buffers = [0]}> : (i32, i1, i32) -> ()
    "ttg.warp_return"() : () -> ()
  }) : () -> ()
}) : (i32, i1) -> ()
// CHECK: tle.bulk_store
// CHECK-NEXT: tle.drain
// CHECK-NOT: tle.drain

// --- one fence follows all stores, before an arrival or an engine can pass them on
// RUN: insert-fences
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"tle.arrive"(%n) <{count = 1, buffers = [1]}> : (i32) -> ()
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"tle.bulk_store"(%n, %address) <{buffers = [0], rows = 64, row_bytes = 128, element_bytes = 2}> : (i32, i64) -> ()
// CHECK: tle.store
// CHECK-NEXT: tle.store
// CHECK-NEXT: tle.fence
// CHECK-NEXT: tle.arrive
// CHECK-NEXT: tle.store
// CHECK-NEXT: tle.fence
// CHECK-NEXT: tle.bulk_store
// CHECK-NEXT: tt.return

// --- loads, and stores that no engine reads, need none
// RUN: insert-fences
%old = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
"tle.store"(%n, %on, %n) <{buffers = [2]}> : (i32, i1, i32) -> ()
"tle.bulk_store"(%n, %address) <{buffers = [0], rows = 64, row_bytes = 128, element_bytes = 2}> : (i32, i64) -> ()
// CHECK-NOT: tle.fence

// --- a write that no copy out can precede waits for none
// RUN: drain-stores
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"scf.for"(%n, %n, %n) ({
^bb0(%i: i32):
  "tle.store"(%i, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  "tle.bulk_store"(%n, %address) <{buffers = [0], rows = 64, row_bytes = 128, element_bytes = 2}> : (i32, i64) -> ()
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
// CHECK-NOT: tle.drain
// CHECK: scf.for
// CHECK: tle.drain
// CHECK-NEXT: tle.store

// --- writes to global memory wait for the copies that may have started, once
// RUN: finish-copies
%to = "test.value"() : () -> !tt.ptr<i32>
"tt.store"(%to, %n) : (!tt.ptr<i32>, i32) -> ()
"tle.copy"(%n, %on, %address, %on) <{buffers = [0], element = "i32"}> : (i32, i1, i64, i1) -> ()
"tt.store"(%to, %n) : (!tt.ptr<i32>, i32) -> ()
"tt.store"(%to, %n) : (!tt.ptr<i32>, i32) -> ()
// CHECK: test.value
// CHECK-NEXT: tt.store
// CHECK-NEXT: tle.copy
// CHECK-NEXT: tle.finish_copies
// CHECK-NEXT: tt.store
// CHECK-NEXT: tt.store
