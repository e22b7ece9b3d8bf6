; TLE's device library for Hygon and AMD, in LLVM 18 syntax. Triton links it into each kernel and inlines it.

target triple = "amdgcn-amd-amdhsa"

declare i32 @llvm.amdgcn.workitem.id.x()
declare i32 @llvm.amdgcn.ds.bpermute(i32, i32)
declare i32 @llvm.amdgcn.update.dpp.i32(i32, i32, i32, i32, i32, i1)
declare i64 @llvm.amdgcn.ballot.i64(i1)
declare i32 @llvm.annotation.i32.p0(i32, ptr, ptr, i32)

define i32 @__tle_thread_id() #0 {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  ret i32 %id
}

; The annotation makes no code. It also keeps LLVM from copying the address of shared memory into a
; `noinline` callee as a constant, which would need a table of dynamic LDS offsets.
define i32 @__tle_arena(i32 %address) #0 {
  %same = call i32 @llvm.annotation.i32.p0(i32 %address, ptr null, ptr null, i32 0)
  ret i32 %same
}

define i32 @__tle_shuffle(i32 %value, i32 %lane) #0 {
  %wrapped = and i32 %lane, 63
  %byte = shl i32 %wrapped, 2
  %moved = call i32 @llvm.amdgcn.ds.bpermute(i32 %byte, i32 %value)
  ret i32 %moved
}

define i64 @__tle_ballot(i1 %vote) #0 {
  %lanes = call i64 @llvm.amdgcn.ballot.i64(i1 %vote)
  ret i64 %lanes
}

; DPP's controls must be literals, so each has a function. A lane that has no source gets zero.

define i32 @__tle_row_shr_1(i32 %value) #0 {
  %moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %value, i32 u0x111, i32 15, i32 15, i1 true)
  ret i32 %moved
}

define i32 @__tle_row_shr_2(i32 %value) #0 {
  %moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %value, i32 u0x112, i32 15, i32 15, i1 true)
  ret i32 %moved
}

define i32 @__tle_row_shr_4(i32 %value) #0 {
  %moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %value, i32 u0x114, i32 15, i32 15, i1 true)
  ret i32 %moved
}

define i32 @__tle_row_shr_8(i32 %value) #0 {
  %moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %value, i32 u0x118, i32 15, i32 15, i1 true)
  ret i32 %moved
}

define i32 @__tle_row_shl_1(i32 %value) #0 {
  %moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %value, i32 u0x101, i32 15, i32 15, i1 true)
  ret i32 %moved
}

define i32 @__tle_row_shl_2(i32 %value) #0 {
  %moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %value, i32 u0x102, i32 15, i32 15, i1 true)
  ret i32 %moved
}

define i32 @__tle_row_shl_4(i32 %value) #0 {
  %moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %value, i32 u0x104, i32 15, i32 15, i1 true)
  ret i32 %moved
}

define i32 @__tle_row_shl_8(i32 %value) #0 {
  %moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %value, i32 u0x108, i32 15, i32 15, i1 true)
  ret i32 %moved
}

; Rows 1 and 3 get the last lane of the row below.
define i32 @__tle_row_bcast_15(i32 %value) #0 {
  %moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %value, i32 u0x142, i32 10, i32 15, i1 false)
  ret i32 %moved
}

; Rows 2 and 3 get lane 31.
define i32 @__tle_row_bcast_31(i32 %value) #0 {
  %moved = call i32 @llvm.amdgcn.update.dpp.i32(i32 0, i32 %value, i32 u0x143, i32 12, i32 15, i1 false)
  ret i32 %moved
}

attributes #0 = { alwaysinline convergent nounwind }
