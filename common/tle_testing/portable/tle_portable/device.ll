; The three functions that the portable lowering calls, for NVPTX, in LLVM 18 syntax.

target triple = "nvptx64-nvidia-cuda"

declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.shfl.sync.idx.i32(i32, i32, i32, i32)
declare i32 @llvm.annotation.i32.p0(i32, ptr, ptr, i32)

define i32 @__tle_thread_id() #0 {
  %id = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  ret i32 %id
}

; The annotation makes no code.
define i32 @__tle_arena(i32 %address) #0 {
  %same = call i32 @llvm.annotation.i32.p0(i32 %address, ptr null, ptr null, i32 0)
  ret i32 %same
}

define i32 @__tle_shuffle(i32 %value, i32 %lane) #0 {
  %wrapped = and i32 %lane, 31
  %moved = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %value, i32 %wrapped, i32 31)
  ret i32 %moved
}

attributes #0 = { alwaysinline convergent nounwind }
