"""The ops of Triton's `ttng` dialect that its passes make for NVIDIA's GPUs, and what each does."""

from __future__ import annotations

from triton_tle import ir

DOT, DOT_WAIT = "ttng.warp_group_dot", "ttng.warp_group_dot_wait"
TMA_IN, TMA_OUT = "ttng.async_tma_copy_global_to_local", "ttng.async_tma_copy_local_to_global"
TMA_OUT_WAIT = "ttng.async_tma_store_wait"
#: Orders ordinary accesses to shared memory before those of TMA and `wgmma`.
FENCE = "ttng.fence_async_shared"
INIT_BARRIER, EXPECT_BYTES, INVALIDATE_BARRIER = (
    "ttng.init_barrier",
    "ttng.barrier_expect",
    "ttng.inval_barrier",
)

_TO_SHARED = ir.Effect.READS_GLOBAL | ir.Effect.WRITES_LOCAL | ir.Effect.ASYNCHRONOUS
_TO_GLOBAL = ir.Effect.READS_LOCAL | ir.Effect.WRITES_GLOBAL | ir.Effect.ASYNCHRONOUS
_IN_PLACE = ir.Effect.READS_LOCAL | ir.Effect.READS_IN_PLACE


def _each(mnemonics: str, effects: ir.Effect) -> dict[str, ir.Effect]:
    return {f"ttng.{mnemonic}": effects for mnemonic in mnemonics.split()}


EFFECTS = {
    DOT: _IN_PLACE | ir.Effect.ASYNCHRONOUS,
    DOT_WAIT: _IN_PLACE,
    TMA_IN: _TO_SHARED,
    TMA_OUT: _TO_GLOBAL | _IN_PLACE,
    **dict.fromkeys((TMA_OUT_WAIT, FENCE, INIT_BARRIER, EXPECT_BYTES, INVALIDATE_BARRIER), ir.Effect.NONE),
    **_each(
        "arrive_barrier async_copy_mbarrier_arrive wait_barrier tc_gen5_commit tmem_wait", ir.Effect.NONE
    ),
    **_each("reinterpret_tensor_descriptor tmem_alloc tmem_subslice packed_arith", ir.Effect.NONE),
    **_each("async_tma_gather", _TO_SHARED),
    **_each("async_tma_reduce async_tma_scatter tensormap_create tensormap_fenceproxy_acquire", _TO_GLOBAL),
    **_each("tmem_load", ir.Effect.READS_LOCAL),
    **_each("tmem_store", ir.Effect.WRITES_LOCAL),
    **_each(
        "tc_gen5_mma tc_gen5_mma_scaled tmem_copy",
        ir.Effect.READS_LOCAL | ir.Effect.WRITES_LOCAL | ir.Effect.ASYNCHRONOUS,
    ),
}


def effects(op: ir.Op) -> ir.Effect:
    return EFFECTS.get(op.name, op.effects)
