; TLE's device library for NVIDIA GPUs, in LLVM 18 syntax. Triton links it into each kernel and inlines it.

target triple = "nvptx64-nvidia-cuda"

declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.shfl.sync.idx.i32(i32, i32, i32, i32)
declare { i32, i1 } @llvm.nvvm.shfl.sync.up.i32p(i32, i32, i32, i32)
declare { i32, i1 } @llvm.nvvm.shfl.sync.down.i32p(i32, i32, i32, i32)
declare i32 @llvm.nvvm.vote.ballot.sync(i32, i1)
declare void @llvm.nvvm.tcgen05.alloc.shared.cg1(ptr addrspace(3), i32)
declare void @llvm.nvvm.tcgen05.dealloc.cg1(ptr addrspace(6), i32)
declare void @llvm.nvvm.tcgen05.relinq.alloc.permit.cg1()

define i32 @__tle_thread_id() #0 {
  %id = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  ret i32 %id
}

define i32 @__tle_shuffle_i32(i32 %value, i32 %lane) #0 {
  %moved = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %value, i32 %lane, i32 31)
  ret i32 %moved
}

define i64 @__tle_shuffle_i64(i64 %value, i32 %lane) #0 {
  %halves = bitcast i64 %value to <2 x i32>
  %low = extractelement <2 x i32> %halves, i32 0
  %high = extractelement <2 x i32> %halves, i32 1
  %low.moved = call i32 @__tle_shuffle_i32(i32 %low, i32 %lane)
  %high.moved = call i32 @__tle_shuffle_i32(i32 %high, i32 %lane)
  %half = insertelement <2 x i32> poison, i32 %low.moved, i32 0
  %both = insertelement <2 x i32> %half, i32 %high.moved, i32 1
  %moved = bitcast <2 x i32> %both to i64
  ret i64 %moved
}

define i32 @__tle_ballot(i1 %vote) #0 {
  %lanes = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %vote)
  ret i32 %lanes
}

; The lanes whose value is zero exactly if this lane's is. LLVM's form of it takes twice the instructions.
define i32 @__tle_agree(i32 %value) #0 {
  %lanes = call i32 asm sideeffect "{ .reg .pred set; setp.ne.u32 set, $1, 0; vote.sync.ballot.b32 $0, set, 0xffffffff; @!set xor.b32 $0, $0, 0xffffffff; }", "=r,r"(i32 %value) #1
  ret i32 %lanes
}

; One step of a warp scan. For 32-bit integers, the shuffle's own predicate guards the add.

define i32 @__tle_scan_up_i32(i32 %value, i32 %distance, i32 %segment) #0 {
  %sum = call i32 asm sideeffect "{ .reg .b32 moved; .reg .pred inside; shfl.sync.up.b32 moved|inside, $0, $2, $3, 0xffffffff; @inside add.s32 $0, $0, moved; }", "=r,0,r,r"(i32 %value, i32 %distance, i32 %segment) #1
  ret i32 %sum
}

define i32 @__tle_scan_down_i32(i32 %value, i32 %distance, i32 %segment) #0 {
  %sum = call i32 asm sideeffect "{ .reg .b32 moved; .reg .pred inside; shfl.sync.down.b32 moved|inside, $0, $2, $3, 0xffffffff; @inside add.s32 $0, $0, moved; }", "=r,0,r,r"(i32 %value, i32 %distance, i32 %segment) #1
  ret i32 %sum
}

; Every other type moves as bits, and is added as itself. `%down` is a constant once these are inlined.

define internal { i32, i1 } @shift_32(i32 %bits, i32 %distance, i32 %segment, i1 %down) #0 {
  br i1 %down, label %from.above, label %from.below
from.above:
  %above = call { i32, i1 } @llvm.nvvm.shfl.sync.down.i32p(i32 -1, i32 %bits, i32 %distance, i32 %segment)
  ret { i32, i1 } %above
from.below:
  %below = call { i32, i1 } @llvm.nvvm.shfl.sync.up.i32p(i32 -1, i32 %bits, i32 %distance, i32 %segment)
  ret { i32, i1 } %below
}

define internal { i64, i1 } @shift_64(i64 %bits, i32 %distance, i32 %segment, i1 %down) #0 {
  %halves = bitcast i64 %bits to <2 x i32>
  %low = extractelement <2 x i32> %halves, i32 0
  %high = extractelement <2 x i32> %halves, i32 1
  %low.shifted = call { i32, i1 } @shift_32(i32 %low, i32 %distance, i32 %segment, i1 %down)
  %high.shifted = call { i32, i1 } @shift_32(i32 %high, i32 %distance, i32 %segment, i1 %down)
  %low.moved = extractvalue { i32, i1 } %low.shifted, 0
  %high.moved = extractvalue { i32, i1 } %high.shifted, 0
  %inside = extractvalue { i32, i1 } %low.shifted, 1
  %half = insertelement <2 x i32> poison, i32 %low.moved, i32 0
  %both = insertelement <2 x i32> %half, i32 %high.moved, i32 1
  %moved = bitcast <2 x i32> %both to i64
  %partial = insertvalue { i64, i1 } poison, i64 %moved, 0
  %shifted = insertvalue { i64, i1 } %partial, i1 %inside, 1
  ret { i64, i1 } %shifted
}

define i64 @__tle_scan_i64(i64 %value, i32 %distance, i32 %segment, i1 %down) #0 {
  %shifted = call { i64, i1 } @shift_64(i64 %value, i32 %distance, i32 %segment, i1 %down)
  %moved = extractvalue { i64, i1 } %shifted, 0
  %inside = extractvalue { i64, i1 } %shifted, 1
  %sum = add i64 %moved, %value
  %result = select i1 %inside, i64 %sum, i64 %value
  ret i64 %result
}

define half @__tle_scan_f16(half %value, i32 %distance, i32 %segment, i1 %down) #0 {
  %short = bitcast half %value to i16
  %bits = zext i16 %short to i32
  %shifted = call { i32, i1 } @shift_32(i32 %bits, i32 %distance, i32 %segment, i1 %down)
  %moved = extractvalue { i32, i1 } %shifted, 0
  %inside = extractvalue { i32, i1 } %shifted, 1
  %moved.short = trunc i32 %moved to i16
  %other = bitcast i16 %moved.short to half
  %sum = fadd half %other, %value
  %result = select i1 %inside, half %sum, half %value
  ret half %result
}

define float @__tle_scan_f32(float %value, i32 %distance, i32 %segment, i1 %down) #0 {
  %bits = bitcast float %value to i32
  %shifted = call { i32, i1 } @shift_32(i32 %bits, i32 %distance, i32 %segment, i1 %down)
  %moved = extractvalue { i32, i1 } %shifted, 0
  %inside = extractvalue { i32, i1 } %shifted, 1
  %other = bitcast i32 %moved to float
  %sum = fadd float %other, %value
  %result = select i1 %inside, float %sum, float %value
  ret float %result
}

define double @__tle_scan_f64(double %value, i32 %distance, i32 %segment, i1 %down) #0 {
  %bits = bitcast double %value to i64
  %shifted = call { i64, i1 } @shift_64(i64 %bits, i32 %distance, i32 %segment, i1 %down)
  %moved = extractvalue { i64, i1 } %shifted, 0
  %inside = extractvalue { i64, i1 } %shifted, 1
  %other = bitcast i64 %moved to double
  %sum = fadd double %other, %value
  %result = select i1 %inside, double %sum, double %value
  ret double %result
}

; Before sm_90 there is no such instruction, and LLVM builds it from compare-and-swap.
define i16 @__tle_atomic_add_bf16(i32 %address, i16 %bits, i1 %active, i1 %fenced) #0 {
entry:
  %pointer = inttoptr i32 %address to ptr addrspace(3)
  %value = bitcast i16 %bits to bfloat
  br i1 %active, label %choose, label %done
choose:
  br i1 %fenced, label %ordered, label %relaxed
ordered:
  %old.ordered = atomicrmw fadd ptr addrspace(3) %pointer, bfloat %value syncscope("block") acq_rel, align 2
  br label %done
relaxed:
  %old.relaxed = atomicrmw fadd ptr addrspace(3) %pointer, bfloat %value syncscope("block") monotonic, align 2
  br label %done
done:
  %old = phi bfloat [ zeroinitializer, %entry ], [ %old.ordered, %ordered ], [ %old.relaxed, %relaxed ]
  %result = bitcast bfloat %old to i16
  ret i16 %result
}

; Tensor memory. Triton calls only functions that have a result, so some return a zero that nothing reads.

define i32 @__tle_tmem_alloc(i32 %word, i32 %columns) #0 {
  %pointer = inttoptr i32 %word to ptr addrspace(3)
  call void @llvm.nvvm.tcgen05.alloc.shared.cg1(ptr addrspace(3) %pointer, i32 %columns)
  ret i32 0
}

define i32 @__tle_tmem_relinquish() #0 {
  call void @llvm.nvvm.tcgen05.relinq.alloc.permit.cg1()
  ret i32 0
}

define i32 @__tle_tmem_dealloc(i32 %address, i32 %columns) #0 {
  %pointer = inttoptr i32 %address to ptr addrspace(6)
  call void @llvm.nvvm.tcgen05.dealloc.cg1(ptr addrspace(6) %pointer, i32 %columns)
  ret i32 0
}

attributes #0 = { alwaysinline convergent nounwind }
attributes #1 = { convergent nounwind }
