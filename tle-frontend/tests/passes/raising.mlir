// From what the builtins leave in Triton's IR to `tle` ops, and the warnings on the way.
#cells = loc("cells"(#seventh))
#seventh = loc("k.py":7:1)

// --- a marker becomes its op, and its declaration goes
// RUN: raise-markers
"tt.func"() <{sym_name = "kernel"}> ({
  %a = "tt.call"() <{callee = @tle.alloc.to.Pi32}> {tle.properties = "{\22size\22: 64, \22alignment\22: 16, \22sync\22: \22auto\22}"} : () -> !tt.ptr<i32> loc(#cells)
  "tt.return"() : () -> ()
}) : () -> ()
"tt.func"() <{sym_name = "tle.alloc.to.Pi32", sym_visibility = "private"}> ({
}) : () -> ()
// CHECK: "tle.alloc"() <{size = 64, alignment = 16, sync = "auto", id = 0, label = "cells"}>
// CHECK-NOT: tt.call
// CHECK-NOT: private

// --- arithmetic on a pointer into a rounded buffer
// RUN: warn-of-rounding
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%p = "tle.rounded"(%a) <{rounding = "[3, 5] became [4, 8]"}> : (!tt.ptr<i32>) -> !tt.ptr<i32>
%q = "tt.addptr"(%p, %n) : (!tt.ptr<i32>, i32) -> !tt.ptr<i32> loc(#seventh)
"tt.store"(%q, %n) : (!tt.ptr<i32>, i32) -> ()
// CHECK-NOT: tle.rounded
// CHECK: tle_warnings: {{.*}}"line": 7{{.*}}[3, 5] became [4, 8]

// --- an access through it is no arithmetic
// RUN: warn-of-rounding
%a = "tle.alloc"() <{id = 0, label = "a", size = 512, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%p = "tle.rounded"(%a) <{rounding = "[3, 5] became [4, 8]"}> : (!tt.ptr<i32>) -> !tt.ptr<i32>
"tt.store"(%p, %n) : (!tt.ptr<i32>, i32) -> ()
// CHECK: tt.store
// CHECK-NOT: tle_warnings

// --- more threads than the runtime launches
// RUN: warn-of-threads
// CHECK: tle_warnings: {{.*}}has 128 threads{{.*}}use num_warps=2

// --- a tile is selected and reduced, never moved through memory
// RUN: expand-tiles
%v = "tt.make_range"() <{start = 0 : i32, end = 64 : i32}> : () -> tensor<64xi32>
%t = "tle.extract_tile"(%v, %n) : (tensor<64xi32>, i32) -> tensor<16xi32>
%w = "tle.insert_tile"(%v, %t, %n) : (tensor<64xi32>, tensor<16xi32>, i32) -> tensor<64xi32>
"tt.print"(%w) : (tensor<64xi32>) -> ()
// CHECK-NOT: tle.
// CHECK: arith.select
// CHECK: tt.reduce
// CHECK: arith.ori
// CHECK: tt.broadcast
// CHECK: %[[NEW:.*]] = "arith.select"
// CHECK-NEXT: "tt.print"(%[[NEW]])
