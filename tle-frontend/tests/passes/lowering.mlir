// From `tle` ops to each thread's instructions, and what the kernel's metadata says of them.
#four = #ttg.blocked<{sizePerThread = [4], threadsPerWarp = [32], warpsPerCTA = [4], order = [0]}>

// --- a scan across warps gets a buffer
// RUN: read-layouts reserve-scratch
%v = "tt.make_range"() <{start = 0 : i32, end = 128 : i32}> : () -> tensor<128xi32>
%s:2 = "tle.cumsum"(%v) <{axis = 0, reverse = 0}> : (tensor<128xi32>) -> (tensor<128xi32>, i32)
"tt.print"(%s#0) : (tensor<128xi32>) -> ()
// CHECK: tle.alloc{{.*}}label = "scratch of tle.cumsum"
// CHECK-NEXT: tle.cumsum{{.*}}scratch = 0

// --- a scan within a warp needs neither a buffer nor a barrier
// RUN: read-layouts reserve-scratch place-buffers lower list-library-calls
%v = "tt.make_range"() <{start = 0 : i32, end = 32 : i32}> : () -> tensor<32xi32>
%s:2 = "tle.cumsum"(%v) <{axis = 0, reverse = 0}> : (tensor<32xi32>) -> (tensor<32xi32>, i32)
"tt.print"(%s#0) : (tensor<32xi32>) -> ()
// CHECK-NOT: ttg.local_alloc
// CHECK-NOT: barrier
// CHECK: calls: {{.*}}"__tle_scan_up_i32"

// --- four neighbours are stored as one vector
// RUN: read-layouts place-buffers describe-kernel lower
%a = "tle.alloc"() <{id = 0, label = "a", size = 2048, alignment = 16, sync = "auto"}> : () -> !tt.ptr<i32>
%v = "tt.make_range"() <{start = 0 : i32, end = 512 : i32}> : () -> tensor<512xi32, #four>
%all = "arith.constant"() <{value = dense<true> : tensor<512xi1, #four>}> : () -> tensor<512xi1, #four>
"tle.store"(%v, %all, %v) <{buffers = [0], vector = [4], uniform = [512], distinct = 1}> : (tensor<512xi32, #four>, tensor<512xi1, #four>, tensor<512xi32, #four>) -> ()
// CHECK: ttg.local_alloc{{.*}}!ttg.memdesc<128x16xi8
// CHECK: st.shared.v4
// CHECK-NOT: st.shared
// CHECK: ttg.local_dealloc
// CHECK: tle_buffers: {{.*}}"name": "a", "offset": 0, "size": 2048
// CHECK: tle_vectors: {{.*}}"access": "store", "bytes": 16
