// Rings of barriers whose phases start again for each tile.
// MODULE: tle.concurrent
%ring = "tle.alloc"() <{id = 0, label = "ring", size = 16, alignment = 16, sync = "manual"}> : () -> !tt.ptr<i64>
"tle.init_barriers"(%ring) <{count = 2, arrivals = 1, role = "barrier"}> : (!tt.ptr<i64>) -> ()
%c0 = "arith.constant"() <{value = 0 : i32}> : () -> i32
%c1 = "arith.constant"() <{value = 1 : i32}> : () -> i32
%c2 = "arith.constant"() <{value = 2 : i32}> : () -> i32

// --- the completions of earlier tiles are added
// RUN: continue-phases
"scf.for"(%c0, %n, %c1) ({
^bb0(%tile: i32):
  "scf.for"(%c0, %c2, %c1) ({
  ^bb1(%k: i32):
    %stage = "arith.remsi"(%k, %c2) : (i32, i32) -> i32
    %phase = "arith.divsi"(%k, %c2) : (i32, i32) -> i32
    %cell = "tt.addptr"(%ring, %stage) : (!tt.ptr<i64>, i32) -> !tt.ptr<i64>
    "tle.arrive"(%cell) <{count = 1}> : (!tt.ptr<i64>) -> ()
    "tle.wait"(%cell, %phase) : (!tt.ptr<i64>, i32) -> ()
    "scf.yield"() : () -> ()
  }) : (i32, i32, i32) -> ()
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
// CHECK: [[PHASE:%\d+]] = "arith.xori"
// CHECK-NEXT: "tle.wait"({{.*}}, [[PHASE]])
// CHECK: this phaseIdx starts again

// --- data that arrived once may be waited for in each tile
// RUN: continue-phases
"scf.for"(%c0, %c2, %c1) ({
^bb0(%j: i32):
  %at = "arith.remsi"(%j, %c2) : (i32, i32) -> i32
  %own = "tt.addptr"(%ring, %at) : (!tt.ptr<i64>, i32) -> !tt.ptr<i64>
  "tle.arrive"(%own) <{count = 1}> : (!tt.ptr<i64>) -> ()
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
"scf.for"(%c0, %n, %c1) ({
^bb1(%tile: i32):
  "scf.for"(%c0, %c2, %c1) ({
  ^bb2(%k: i32):
    %stage = "arith.remsi"(%k, %c2) : (i32, i32) -> i32
    %phase = "arith.divsi"(%k, %c2) : (i32, i32) -> i32
    %cell = "tt.addptr"(%ring, %stage) : (!tt.ptr<i64>, i32) -> !tt.ptr<i64>
    "tle.wait"(%cell, %phase) : (!tt.ptr<i64>, i32) -> ()
    "scf.yield"() : () -> ()
  }) : (i32, i32, i32) -> ()
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
// CHECK-NOT: arith.xori
// CHECK: tt.return
