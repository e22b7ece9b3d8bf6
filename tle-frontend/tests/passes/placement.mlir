// The offset of each buffer in an arena of 64 KiB.
// RUN: place-buffers

// --- buffers that are alive together lie apart, the largest first
%a = "tle.alloc"() <{id = 0, label = "a", size = 1024, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%b = "tle.alloc"() <{id = 1, label = "b", size = 4096, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
%1 = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
// CHECK: label = "a"{{.*}}offset = 4096}>
// CHECK: label = "b"{{.*}}offset = 0}>

// --- buffers that are used in turn share
%a = "tle.alloc"() <{id = 0, label = "a", size = 4096, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%b = "tle.alloc"() <{id = 1, label = "b", size = 4096, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
%1 = "tle.load"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> i32
"tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
// CHECK: label = "a"{{.*}}offset = 0}>
// CHECK: label = "b"{{.*}}offset = 0}>

// --- a loop keeps both alive
%a = "tle.alloc"() <{id = 0, label = "a", size = 4096, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%b = "tle.alloc"() <{id = 1, label = "b", size = 4096, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"scf.for"(%n, %n, %n) ({
^bb0(%step: i32):
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  "tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
// CHECK: label = "a"{{.*}}offset = 0}>
// CHECK: label = "b"{{.*}}offset = 4096}>

// --- unless it allocates them too
"scf.for"(%n, %n, %n) ({
^bb0(%step: i32):
  %a = "tle.alloc"() <{id = 0, label = "a", size = 4096, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
  "tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
  %b = "tle.alloc"() <{id = 1, label = "b", size = 4096, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
  "tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
  "scf.yield"() : () -> ()
}) : (i32, i32, i32) -> ()
// CHECK: label = "a"{{.*}}offset = 0}>
// CHECK: label = "b"{{.*}}offset = 0}>

// --- a manual buffer shares with none
%a = "tle.alloc"() <{id = 0, label = "a", size = 4096, alignment = 16, sync = "manual"}> : () -> !tt.ptr<i32>
%b = "tle.alloc"() <{id = 1, label = "b", size = 4096, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
// CHECK: label = "a"{{.*}}offset = 0}>
// CHECK: label = "b"{{.*}}offset = 4096}>

// --- alignment
%a = "tle.alloc"() <{id = 0, label = "a", size = 520, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%b = "tle.alloc"() <{id = 1, label = "b", size = 64, alignment = 256, sync = "auto"}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
// CHECK: label = "a"{{.*}}offset = 0}>
// CHECK: label = "b"{{.*}}offset = 768}>

// --- an unused buffer takes no room
%a = "tle.alloc"() <{id = 0, label = "a", size = 1048576, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%b = "tle.alloc"() <{id = 1, label = "b", size = 4096, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
// CHECK: label = "a", size = 1048576, alignment = 16, sync = "auto"}>
// CHECK: label = "b"{{.*}}offset = 0}>

// --- too much
%a = "tle.alloc"() <{id = 0, label = "a", size = 65536, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%b = "tle.alloc"() <{id = 1, label = "b", size = 16, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
"tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
// CHECK: error: {{.*}}Required: 65552, limit: 65536{{.*}}The largest: a 

// --- it is refused before layouts are chosen too
// RUN: check-arena
%a = "tle.alloc"() <{id = 0, label = "a", size = 65552, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
// CHECK: error: {{.*}}Required: 65552, limit: 65536
