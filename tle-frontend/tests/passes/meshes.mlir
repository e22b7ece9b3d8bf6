// The launch that meshes ask for, and what keeps a program alive for its peers.
// RUN: plan-launch guard-cluster
%bins = "tle.alloc"() <{id = 0, label = "bins", size = 2048, alignment = 16, sync = "auto", remote = 1}> : () -> !tt.ptr<i32>
"tle.cluster"() <{shape = [2, 2], optional = 0}> : () -> ()

// --- barriers on both sides of every remote access are enough
"tle.mesh_barrier"() <{grid = 0}> : () -> ()
"scf.for"(%n, %n, %n) ({
^bb1(%i: i32):
  "tle.store"(%n, %on, %n) <{buffers = [0], remote = 1}> : (i32, i1, i32) -> ()
  "tle.mesh_barrier"() <{grid = 0}> : () -> ()
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
// CHECK: "tle.start_mesh"() <{cluster = 4, grid = 0, arrivals = []}>
// CHECK-NOT: reason =
// CHECK: tle_mesh: {"cluster": 4, "grid": false}

// --- a barrier in a loop or a branch may not run
"scf.for"(%n, %n, %n) ({
^bb1(%i: i32):
  "tle.mesh_barrier"() <{grid = 0}> : () -> ()
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
"tle.store"(%n, %on, %n) <{buffers = [0], remote = 1}> : (i32, i1, i32) -> ()
"scf.if"(%on) ({
  "tle.mesh_barrier"() <{grid = 0}> : () -> ()
  "scf.yield"() : () -> ()
}, {
}) : (i1) -> ()
// CHECK: tle.start_mesh
// CHECK-NEXT: "tle.mesh_barrier"{{.*}}reason = "entry"
// CHECK: "tle.mesh_barrier"{{.*}}reason = "exit"
// CHECK-NEXT: tt.return

// --- each set of members counts in a cell of its own
"tle.mesh_barrier"() <{grid = 0, members = [0, 1]}> : () -> ()
"tle.mesh_barrier"() <{grid = 0, members = [0, 2, 3]}> : () -> ()
"tle.mesh_barrier"() <{grid = 0, members = [0, 1]}> : () -> ()
"tle.mesh_barrier"() <{grid = 0}> : () -> ()
// CHECK: "tle.start_mesh"{{.*}}arrivals = [2, 3], cells = 1
// CHECK-NEXT: reason = "entry"
// CHECK: cell = 0
// CHECK-NEXT: cell = 1
// CHECK-NEXT: cell = 0
// CHECK-NOT: cell =

// --- a grid barrier in a cluster
"tle.mesh_barrier"() <{grid = 1}> : () -> ()
// CHECK: error: {{.*}}a grid barrier cannot be used in a clustered kernel

// --- a buffer that peers reach keeps its bytes
// RUN: place-buffers
%later = "tle.alloc"() <{id = 1, label = "later", size = 2048, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
// CHECK: label = "later"{{.*}}offset = 2048

// --- a short loop's loads all start before it
// RUN: plan-launch batch-remote-loads
%zero = "arith.constant"() <{value = 0 : i32}> : () -> i32
%four = "arith.constant"() <{value = 4 : i32}> : () -> i32
%end = "arith.constant"() <{value = 12 : i32}> : () -> i32
%sum = "scf.for"(%zero, %end, %four, %n) ({
^bb1(%i: i32, %total: i32):
  %value = "tle.load"(%i, %on, %n) <{buffers = [0], remote = 1}> : (i32, i1, i32) -> i32
  %more = "arith.addi"(%total, %value) : (i32, i32) -> i32
  "scf.yield"(%more) : (i32) -> ()
}) : (i32, i32, i32, i32) -> i32
// CHECK-COUNT-3: tle.load
// CHECK: scf.for
// CHECK-NOT: tle.load

// --- but not past a barrier
// RUN: plan-launch batch-remote-loads
%zero = "arith.constant"() <{value = 0 : i32}> : () -> i32
%four = "arith.constant"() <{value = 4 : i32}> : () -> i32
%end = "arith.constant"() <{value = 12 : i32}> : () -> i32
%sum = "scf.for"(%zero, %end, %four, %n) ({
^bb1(%i: i32, %total: i32):
  "tle.mesh_barrier"() <{grid = 0}> : () -> ()
  %value = "tle.load"(%i, %on, %n) <{buffers = [0], remote = 1}> : (i32, i1, i32) -> i32
  %more = "arith.addi"(%total, %value) : (i32, i32) -> i32
  "scf.yield"(%more) : (i32) -> ()
}) : (i32, i32, i32, i32) -> i32
// CHECK-NOT: tle.load
// CHECK: scf.for
// CHECK: tle.load
