// The result of a wgmma is used only after a wait that covers it. Each case has started one, `%first`.
// RUN: check-dots
// MODULE: tle.concurrent
#seventh = loc("k.py":7:1)
%a, %b, %zero = "test.values"() : () -> (tensor<64x16xf16>, tensor<16x16xf16>, tensor<64x16xf32>)
%first_ = "tt.dot"(%a, %b, %zero) : (tensor<64x16xf16>, tensor<16x16xf16>, tensor<64x16xf32>) -> tensor<64x16xf32>
%first = "tle.started"(%first_) : (tensor<64x16xf32>) -> tensor<64x16xf32>

// --- a wait that ends the dot makes its result ready
%done = "tle.wait_dots"(%first) <{pendings = 0}> : (tensor<64x16xf32>) -> tensor<64x16xf32>
"tt.print"(%done) : (tensor<64x16xf32>) -> () loc(#seventh)
// CHECK: %[[FIRST:.*]] = "tle.started"
// CHECK-NEXT: "tle.wait_dots"() <{pendings = 0}>
// CHECK-NEXT: %[[READY:.*]] = "tle.ready"(%[[FIRST]])
// CHECK-NEXT: "tt.print"(%[[READY]])

// --- a use without a wait
"tt.print"(%first) : (tensor<64x16xf32>) -> () loc(#seventh)
// CHECK: error: k.py:7:1: this uses the result of a wgmma that may still be running

// --- a wait that leaves it running
%done = "tle.wait_dots"(%first) <{pendings = 1}> : (tensor<64x16xf32>) -> tensor<64x16xf32>
"tt.print"(%done) : (tensor<64x16xf32>) -> () loc(#seventh)
// CHECK: error: k.py:7:1: {{.*}}may still be running

// --- the same wait suffices once another has started
%second_ = "tt.dot"(%a, %b, %zero) : (tensor<64x16xf16>, tensor<16x16xf16>, tensor<64x16xf32>) -> tensor<64x16xf32>
%second = "tle.started"(%second_) : (tensor<64x16xf32>) -> tensor<64x16xf32>
%done = "tle.wait_dots"(%first) <{pendings = 1}> : (tensor<64x16xf32>) -> tensor<64x16xf32>
"tt.print"(%done) : (tensor<64x16xf32>) -> () loc(#seventh)
// CHECK: "tle.wait_dots"() <{pendings = 1}>
// CHECK-NEXT: tle.ready

// --- but not if that is in a branch
"scf.if"(%on) ({
  %second_ = "tt.dot"(%a, %b, %zero) : (tensor<64x16xf16>, tensor<16x16xf16>, tensor<64x16xf32>) -> tensor<64x16xf32>
  %second = "tle.started"(%second_) : (tensor<64x16xf32>) -> tensor<64x16xf32>
  "scf.yield"() : () -> ()
}, {
}) : (i1) -> ()
%done = "tle.wait_dots"(%first) <{pendings = 1}> : (tensor<64x16xf32>) -> tensor<64x16xf32>
"tt.print"(%done) : (tensor<64x16xf32>) -> () loc(#seventh)
// CHECK: error: k.py:7:1: {{.*}}may still be running

// --- a loop adds to running sums, which are ready only after it
%last = "scf.for"(%n, %n, %n, %first) ({
^bb0(%i: i32, %sums: tensor<64x16xf32>):
  %next_ = "tt.dot"(%a, %b, %sums) : (tensor<64x16xf16>, tensor<16x16xf16>, tensor<64x16xf32>) -> tensor<64x16xf32>
  %next = "tle.started"(%next_) : (tensor<64x16xf32>) -> tensor<64x16xf32>
  %running = "tle.wait_dots"(%next) <{pendings = 1}> : (tensor<64x16xf32>) -> tensor<64x16xf32>
  "scf.yield"(%running) : (tensor<64x16xf32>) -> ()
}) : (i32, i32, i32, tensor<64x16xf32>) -> tensor<64x16xf32>
%done = "tle.wait_dots"(%last) <{pendings = 0}> : (tensor<64x16xf32>) -> tensor<64x16xf32>
"tt.print"(%done) : (tensor<64x16xf32>) -> () loc(#seventh)
// CHECK: %[[LAST:.*]] = "scf.for"
// CHECK-NOT: tle.ready
// CHECK: pendings = 0
// CHECK-NEXT: "tle.ready"(%[[LAST]])

// --- a use in the next iteration
%last = "scf.for"(%n, %n, %n, %zero) ({
^bb0(%i: i32, %sums: tensor<64x16xf32>):
  "tt.print"(%sums) : (tensor<64x16xf32>) -> () loc(#seventh)
  %next_ = "tt.dot"(%a, %b, %zero) : (tensor<64x16xf16>, tensor<16x16xf16>, tensor<64x16xf32>) -> tensor<64x16xf32>
  %next = "tle.started"(%next_) : (tensor<64x16xf32>) -> tensor<64x16xf32>
  "scf.yield"(%next) : (tensor<64x16xf32>) -> ()
}) : (i32, i32, i32, tensor<64x16xf32>) -> tensor<64x16xf32>
// CHECK: error: k.py:7:1: {{.*}}may still be running

// --- running sums that two dots add to
%second_ = "tt.dot"(%a, %b, %first) : (tensor<64x16xf16>, tensor<16x16xf16>, tensor<64x16xf32>) -> tensor<64x16xf32>
%second = "tle.started"(%second_) : (tensor<64x16xf32>) -> tensor<64x16xf32>
%third_ = "tt.dot"(%a, %b, %first) : (tensor<64x16xf16>, tensor<16x16xf16>, tensor<64x16xf32>) -> tensor<64x16xf32>
%third = "tle.started"(%third_) : (tensor<64x16xf32>) -> tensor<64x16xf32>
// CHECK: error: {{.*}}already given to another as `acc`
