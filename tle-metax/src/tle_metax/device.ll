; TLE's device library for MetaX GPUs, in LLVM 18 syntax. Triton links it into each kernel.

target triple = "mxc-metax-macahca"

declare i32 @llvm.mxc.thread.id.x() nounwind willreturn memory(none)
declare i32 @llvm.mxc.bsm.bpermute(i32, i32) convergent nounwind willreturn memory(none)
declare i32 @llvm.annotation.i32.p0(i32, ptr, ptr, i32)

define i32 @__tle_thread_id() #0 {
  %id = call i32 @llvm.mxc.thread.id.x()
  ret i32 %id
}

; The annotation makes no code.
define i32 @__tle_arena(i32 %address) #0 {
  %same = call i32 @llvm.annotation.i32.p0(i32 %address, ptr null, ptr null, i32 0)
  ret i32 %same
}

define i32 @__tle_shuffle(i32 %value, i32 %lane) #0 {
  %wrapped = and i32 %lane, 63
  %byte = shl i32 %wrapped, 2
  %moved = call i32 @llvm.mxc.bsm.bpermute(i32 %byte, i32 %value)
  ret i32 %moved
}

attributes #0 = { alwaysinline convergent nounwind }
