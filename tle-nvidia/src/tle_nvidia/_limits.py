"""What one program may use, by compute capability."""

from triton_tle.plugin import Concurrency, Limits, Meshes, TensorMemory

WARP = 32
_REGISTERS = 1 << 16
_SHARED_KIB = {80: 163, 86: 99, 87: 163, 89: 99, 90: 227, 100: 227, 103: 227, 120: 99, 121: 99}
#: Blackwell has it in sm_10x and sm_11x, but not in sm_12x.
_TENSOR_MEMORY = dict.fromkeys((10, 11), TensorMemory(lanes=128, columns=512, least_columns=32))
#: By generation. A cluster of 16 is an extension, and the only larger one that Triton's launcher asks for.
_PORTABLE_CLUSTERS = tuple(range(1, 9))
_CLUSTERS = {8: (), 9: (*_PORTABLE_CLUSTERS, 16), 10: (*_PORTABLE_CLUSTERS, 16)}


def limits(capability: int) -> Limits:
    # An unlisted GPU gets the largest size, and Triton checks the real one when it loads the kernel.
    kib = _SHARED_KIB.get(capability, max(_SHARED_KIB.values()))
    return Limits(
        shared_bytes=kib * 1024,
        threads=1024,
        vector_bytes=16,
        tiles=True,
        pipelined_reads=True,
        slot_parts=True,
        tensor_memory=_TENSOR_MEMORY.get(capability // 10),
        concurrency=Concurrency(
            group_warps=4,
            named_barriers=16,
            registers=_REGISTERS if capability >= 90 else None,
            engines=capability == 90,
        ),
        meshes=Meshes(_CLUSTERS.get(capability // 10, _PORTABLE_CLUSTERS)),
    )
