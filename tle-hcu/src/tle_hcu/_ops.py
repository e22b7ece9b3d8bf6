"""What the ops that Triton's AMD passes make do. Their dialect is `amdgpu` in Triton 3.5, and then `amdg`."""

from triton_tle.ir import Effect

_UPDATES = Effect.READS_GLOBAL | Effect.WRITES_GLOBAL
_BY_MNEMONIC = {
    "buffer_load": Effect.READS_GLOBAL,
    "buffer_store": Effect.WRITES_GLOBAL,
    "buffer_atomic_cas": _UPDATES,
    "buffer_atomic_rmw": _UPDATES,
}

EFFECTS = {f"{dialect}.{name}": own for dialect in ("amdgpu", "amdg") for name, own in _BY_MNEMONIC.items()}
