// Which dots go to the tensor cores' engine, and where they are waited for. Each case has loaded `%a` and `%b`.
// RUN: use-engines
// MODULE: tle.concurrent
%left = "tle.alloc"() <{id = 0, label = "left", size = 8192, alignment = 16, sync = "auto"}> : () -> !tt.ptr<f16>
%right = "tle.alloc"() <{id = 1, label = "right", size = 8192, alignment = 16, sync = "auto"}> : () -> !tt.ptr<f16>
%bits, %held, %sums = "test.values"() : () -> (tensor<64x64xi16>, tensor<64x64xf16>, tensor<64x64xf32>)
%at = "tt.splat"(%n) : (i32) -> tensor<64x64xi32>
%all = "arith.constant"() <{value = dense<true> : tensor<64x64xi1>}> : () -> tensor<64x64xi1>
%a_ = "tle.load"(%at, %all, %bits) <{buffers = [0], block = [128, 2], known = [0, 0], element = "f16"}> : (tensor<64x64xi32>, tensor<64x64xi1>, tensor<64x64xi16>) -> tensor<64x64xi16>
%b_ = "tle.load"(%at, %all, %bits) <{buffers = [1], block = [128, 2], known = [0, 0], element = "f16"}> : (tensor<64x64xi32>, tensor<64x64xi1>, tensor<64x64xi16>) -> tensor<64x64xi16>
%a = "tt.bitcast"(%a_) : (tensor<64x64xi16>) -> tensor<64x64xf16>
%b = "tt.bitcast"(%b_) : (tensor<64x64xi16>) -> tensor<64x64xf16>

// --- a dot reads its buffers in place, and runs until its result is needed
%d = "tt.dot"(%a, %b, %sums) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
"tt.print"(%n) : (i32) -> ()
"tt.print"(%d) : (tensor<64x64xf32>) -> ()
// CHECK-COUNT-2: "tle.alloc"{{.*}}alignment = 1024{{.*}}swizzle = [128, 64, 128]
// CHECK-NOT: tle.load
// CHECK: %[[D:.*]] = "tle.dot"{{.*}}buffers = [0, 1], along_depth = [1, 0], depth = 64
// CHECK-NEXT: tt.print
// CHECK-NEXT: "tle.wait_dots"() <{pendings = 0, buffers = [0, 1]}>
// CHECK-NEXT: %[[READY:.*]] = "tle.ready"(%[[D]])
// CHECK-NEXT: "tt.print"(%[[READY]])
// CHECK: tle_engines: [{"what": "wgmma", {{.*}}"declined": ""}]

// --- or until a factor is overwritten
%d = "tt.dot"(%a, %b, %sums) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
"tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
"tt.print"(%d) : (tensor<64x64xf32>) -> ()
// CHECK: tle.wait_dots
// CHECK: tle.store

// --- a left factor whose buffer changes first goes through registers
"tle.store"(%n, %on, %n) <{buffers = [0]}> : (i32, i1, i32) -> ()
%d = "tt.dot"(%a, %b, %sums) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
// CHECK: "tle.load"{{.*}}buffers = [0]
// CHECK: tle.factor
// CHECK-NEXT: "tle.dot"{{.*}}buffers = [1], along_depth = [0]

// --- a right one keeps the dot from the engine
"tle.store"(%n, %on, %n) <{buffers = [1]}> : (i32, i1, i32) -> ()
%d = "tt.dot"(%a, %b, %sums) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
// CHECK-NOT: swizzle
// CHECK: tt.dot
// CHECK: "declined": "the buffer may change between the load and the dot"

// --- a dot that the engine declines is not counted, so the kernel's waits take all
%d = "tt.dot"(%a, %b, %sums) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
%first = "tle.started"(%d) : (tensor<64x64xf32>) -> tensor<64x64xf32>
%e = "tt.dot"(%a, %held, %sums) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
%second = "tle.started"(%e) : (tensor<64x64xf32>) -> tensor<64x64xf32>
"tle.wait_dots"() <{pendings = 1}> : () -> ()
// CHECK: tle.dot
// CHECK-NEXT: tt.dot
// CHECK-NEXT: "tle.wait_dots"() <{pendings = 0, buffers = [0, 1]}>
// CHECK: "declined": "the right factor is not read from a buffer"

// --- without the engine, the notes and waits go
// ARCH: 80
%d = "tt.dot"(%a, %b, %sums) : (tensor<64x64xf16>, tensor<64x64xf16>, tensor<64x64xf32>) -> tensor<64x64xf32>
%first = "tle.started"(%d) : (tensor<64x64xf32>) -> tensor<64x64xf32>
"tle.wait_dots"() <{pendings = 0}> : () -> ()
%done = "tle.ready"(%first) : (tensor<64x64xf32>) -> tensor<64x64xf32>
"tt.print"(%done) : (tensor<64x64xf32>) -> ()
// CHECK: %[[D:.*]] = "tt.dot"
// CHECK-NEXT: "tt.print"(%[[D]])
