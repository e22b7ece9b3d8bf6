; TLE's device library for Intel Xe, in LLVM 18 syntax. Triton links it into each kernel and inlines it.

target triple = "spir64-unknown-unknown"

declare spir_func i64 @_Z12get_local_idj(i32) nounwind willreturn memory(none)
declare spir_func i32 @_Z17sub_group_shuffleij(i32, i32) convergent nounwind willreturn memory(none)
declare i32 @llvm.annotation.i32.p0(i32, ptr, ptr, i32)

define i32 @__tle_thread_id() #0 {
  %wide = call spir_func i64 @_Z12get_local_idj(i32 0)
  %id = trunc i64 %wide to i32
  ret i32 %id
}

; The annotation makes no code.
define i32 @__tle_arena(i32 %address) #0 {
  %same = call i32 @llvm.annotation.i32.p0(i32 %address, ptr null, ptr null, i32 0)
  ret i32 %same
}

define i32 @__tle_shuffle(i32 %value, i32 %lane) #0 {
  %wrapped = and i32 %lane, 15
  %moved = call spir_func i32 @_Z17sub_group_shuffleij(i32 %value, i32 %wrapped)
  ret i32 %moved
}

attributes #0 = { alwaysinline convergent nounwind }
