"""Bad kernels are refused with the cause and the user's line, by compiler and interpreter alike."""

import pytest
import torch
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

from tle_testing.errors import refused
from tle_testing.source import kernel_from
from triton_tle._triton import RELEASE

PRELUDE = """
i = tl.arange(0, 64)
vector = tle.gpu.alloc([64], tl.int32, init_value=0)
matrix = tle.gpu.alloc([4, 64], tl.int32, init_value=0)
"""

VALUE_ERRORS = {
    "tle.sort(n)": "keys must be a tensor of rank 1 or more",
    "tle.sort(vector)": "buffer.load",
    "tle.sort(i, tl.arange(0, 8))": "values must broadcast to the shape",
    "tle.sort(i, y + i)": "values must hold integers or floats",
    "tle.sort(i, dim=1)": "dim must be a compile-time integer from -1 to 0",
    "tle.sort(i, descending=n > 0)": "descending must be a compile-time bool",
    "tle.sort(i.to(tl.float32), bits=4)": "bits is for integer keys",
    "tle.sort(i, bits=33)": "from 1 to 32",
    "tle.sort(tl.arange(0, 65536))": "at most 32768 elements",
    "tle.topk(i, n)": "give max_k too",
    "tle.topk(i, 0)": "k must be a compile-time integer from 1",
    "tle.topk(i, 9, max_k=8)": "k must be from 1 to max_k",
    "tle.topk(i, 4, mask=i)": "mask must be boolean",
    "tle.select(y + i, n, 4)": "select needs one pointer",
    "tle.select(tle.gpu.local_ptr(vector, (0,)), n, 4)": "load the buffer and use tle.topk",
    "tle.select(y, i, 4)": "length must be an integer scalar",
    "tle.select(y, n, 20000)": "from 1 to 16384",
    "tle.sort_key(y)": "x must hold integers or floats",
    "tle.rank(i[None, :], 4)": "keys must be a vector",
    "tle.rank(i, n)": "num_bins must be a compile-time integer",
    "tle.histogram(i * 0.5, 4)": "keys must hold integers",
    "tle.histogram(i, 4, weights=tl.arange(0, 8))": "weights must broadcast",
    "tle.gpu.alloc(64, tl.int32)": "list of compile-time integers",
    "tle.gpu.alloc([n], tl.int32)": "list of compile-time integers",
    "tle.gpu.alloc([64], 'int32')": "dtype must be a scalar type",
    "tle.gpu.alloc([64], tl.int32, scope='smem')": "scope must be tle.gpu.smem",
    "tle.gpu.alloc([64], tl.int32, layout=3)": "layout must be None or a shared_layout",
    "tle.gpu.alloc([64], tl.int32, sync='none')": 'sync must be "auto" or "manual"',
    "tle.gpu.alloc([64], tl.int32, alignment_bytes=24)": "power of two up to 65536",
    "tle.gpu.alloc([32], tl.int32, init_value=i)": "must have the buffer's shape [32]",
    "tle.gpu.alloc([64], tl.float32, init_value=i)": "init_value is int32 but the buffer is fp32",
    "tle.gpu.alloc([64], tl.int32, alias=i)": "alias must be a buffer",
    "tle.gpu.alloc([64], tl.int32, alias=vector, init_value=i)": "an alias takes no init_value",
    "tle.gpu.alloc([64], tl.int32, alias=vector, alias_offset_bytes=4)": "overruns its buffer of 256 bytes",
    "tle.gpu.alloc([8], tl.int32, alias=vector, alias_offset_bytes=2)": "multiple of 4 bytes",
    "tle.gpu.alloc([8], tl.int32, alias=vector, alias_offset_bytes=-4)": "0 or more",
    "tle.gpu.alloc([8], tl.int32, alias_offset_bytes=4)": "needs an alias",
    "tle.gpu.alloc([100], tl.int32).load()": "powers of two",
    "tle.gpu.local_ptr(y)": "needs a buffer",
    "tle.gpu.local_ptr(vector, i)": "must be a tuple",
    "tle.gpu.local_ptr(matrix, (i,))": "each of the buffer's 2 dimensions",
    "tle.gpu.local_ptr(vector, (i * 0.5,))": "must be integers",
    "tle.gpu.local_ptr(vector, (i < 3,))": "must be integers",
    "tle.gpu.local_ptr(matrix, (tl.arange(0, 4), i))": "incompatible dimensions",
    "tl.store(tle.gpu.local_ptr(vector, (64,)), 1)": "out of bounds",
    "tl.store(tle.gpu.local_ptr(vector, (i - 1,)), 1)": "out of bounds",
    "tl.store(tle.gpu.local_ptr(vector, (tl.arange(0, 128),)), 1)": "out of bounds",
    "vector.slot(0)": "rank 2 or more",
    "matrix.slot(4)": "from 0 to 3",
    "matrix.slot(n.to(tl.int64))": "must be an int32 scalar",
    "matrix.slot(i)": "must be an int32 scalar",
    "matrix.reshape([128])": "cannot reshape [4, 64] to [128]",
    "matrix.subslice(0, 32).reshape([128])": "gaps between its rows",
    "matrix.subslice(40, 32)": "from 0 to 32",
    "matrix.subslice(0, 2, dim=2)": "dim must be a compile-time integer from -2 to 1",
    "matrix.subslice([0], [2, 64])": "must match the buffer's rank, 2",
    "matrix.subslice([3, 0], [2, 64])": "from 0 to 2",
    "vector.load(target_shape=[32])": "must be the full buffer shape, [64]",
    "vector.store(tl.arange(0, 32))": "value must have the buffer's shape [64]",
    "tle.gpu.copy(vector, vector, [64])": "exactly one side",
    "tle.gpu.copy(i, vector, [64])": "tensor of pointers or a descriptor",
    "tle.gpu.copy(matrix, y + i, [64])": "needs pointers of shape [4, 64]",
    "tle.gpu.copy(y + tl.arange(0, 32), matrix, [64])": "needs pointers of shape [4, 64]",
    "tle.gpu.copy(y + i, vector, [64], is_async=n)": "is_async must be a compile-time bool",
    "tle.gpu.copy(y + i, vector, [64], eviction_policy='never')": "eviction_policy must be one of",
    "tle.gpu.async_wait_group(8)": "max_pending must be in [0, 7]",
    "tle.gpu.set_layout(i, vector.type.layout)": "must be a distributed encoding",
    "tle.gpu.set_layout(n, tle.gpu.BlockEncoding([1], [32], [4], [0]))": "needs a tensor of that rank",
    "tle.gpu.copy(y + i, vector, [64], other=1)": "other needs a mask",
    "tle.gpu.copy(vector, y + i, [64], mask=i < 3, other=1)": "other needs a mask",
    "tle.gpu.copy(y + i, vector, [64], barrier=vector)": "needs a barrier from alloc_barriers",
    "tle.gpu.copy(tl.make_tensor_descriptor(y, [64], [1], [64]), vector, [64])": "offsets must be 1 integer",
    "tle.gpu.copy(tl.make_tensor_descriptor(y, [64], [1], [32]), vector, [64], [0])": "blocks of shape [32]",
    "tle.gpu.memory_space(i, 'cache')": "space must be one of",
    "tle.cumsum(i, axis=1)": "axis must be a compile-time integer from -1 to 0",
    "tle.cumsum(y + i)": "needs integers or floats",
    "tle.cumsum(i, dtype=tl.int1)": "8 bits or more",
    "tle.cumsum(i, reverse=n)": "compile-time bool",
    "tle.extract_tile(vector, 0, [16])": "register tensor",
    "tle.extract_tile(i, 0, [24])": "must divide",
    "tle.extract_tile(i, 0, [4, 4])": "lacks the rank",
    "tle.extract_tile(i, 4, [16])": "outside the grid of [4] tiles",
    "tle.extract_tile(i, [-1], [16])": "outside the grid of [4] tiles",
    "tle.extract_tile(i, 0, [16], strides=[5])": "strides [5] must divide [48]",
    "tle.extract_tile(i, 0, [16], strides=[0])": "positive sizes",
    "tle.extract_tile(i, 7, [16], strides=[8])": "outside the grid of [7] tiles",
    "tle.extract_tile(i, i, [16])": "one integer scalar",
    "tle.insert_tile(i, tl.zeros([16], tl.float32), 0)": "the tile is fp32 but the tensor is int32",
}
OTHER_ERRORS = {
    "tle.gpu.alloc([0], tl.int32)": (RuntimeError, "positive sizes"),
    "tle.gpu.alloc([1 << 40], tl.int32)": (RuntimeError, "more shared memory than any GPU has"),
    "tle.gpu.alloc([48], tl.int32, scope=tle.gpu.tmem)": (RuntimeError, "must be a power of two"),
    "tl.where(i < n, tle.gpu.local_ptr(vector), y + i)": (
        Exception,
        "pointer<int32, shared> and pointer<int32>",
    ),
}
ERRORS = {line: (ValueError, message) for line, message in VALUE_ERRORS.items()} | OTHER_ERRORS


@pytest.mark.parametrize("line", ERRORS)
def test_bad_arguments(target, tmp_path, line):
    kind, message = ERRORS[line]
    with refused(message, line, kind):
        kernel_from(PRELUDE + line, "y, n", tmp_path)[(1,)](target.zeros(64), 3)


#: A beginner takes a buffer for a tensor or a pointer.
MISTAKES = {
    **dict.fromkeys(
        (
            "tl.load(vector)",
            "tle.load(vector)",
            "tl.store(vector, i)",
            "tl.atomic_add(vector, 1)",
            "vector + i",
            "i + vector",
            "y + vector",
            "vector[i]",
            "matrix[0, 1]",
        ),
        "tle.gpu.local_ptr(buffer",
    ),
    **dict.fromkeys(
        (
            "tl.dot(matrix, matrix.reshape([64, 4]))",
            "tl.store(y + i, vector)",
            "tl.sum(vector)",
            "tl.exp(vector)",
            "tl.where(i < n, vector, 0)",
            "tl.trans(matrix)",
            "vector.to(tl.float32)",
            "vector * 2",
            "2 * vector",
            "-vector",
            "vector < 3",
            "vector == 3",
            "tle.cumsum(vector)",
            "tle.extract_tile(vector, 0, [16])",
            "matrix.slot(0).store(vector)",
        ),
        "buffer.load()",
    ),
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_buffer_in_place_of_a_tensor_is_told_what_to_write(target, tmp_path, line):
    with refused(MISTAKES[line], line) as caught:
        kernel_from(PRELUDE + line, "y, n", tmp_path)[(1,)](target.zeros(64), 3)
    assert "has no attribute" not in str(caught.value)


ADDRESS = "address = tle.gpu.local_ptr(vector).to(tl.int64)\n"
LOAD = "tl.store(y + i, tl.load(pointers))"

# The interpreter has one memory, and runs most of these. The compiler must not guess.
UNPROVABLE = {
    "shared or global": (
        ADDRESS + f"pointers = tl.where(i < n, address, (y + i).to(tl.int64)).to(y.dtype)\n{LOAD}",
        "may point to shared or to global memory",
        LOAD,
    ),
    "scrambled": (ADDRESS + f"pointers = (address * n // n).to(y.dtype)\n{LOAD}", "cannot be traced", LOAD),
    "through memory": (
        ADDRESS + "table = tle.gpu.alloc([64], tl.int64, init_value=address)\n"
        f"pointers = table.load().to(y.dtype)\n{LOAD}",
        "cannot be traced",
        LOAD,
    ),
    "made up": (
        f"pointers = (i.to(tl.int64) * 4).to(tl.pointer_type(tl.int32, 3))\n{LOAD}",
        "does not come from tle.gpu.local_ptr",
        "pointer_type(tl.int32, 3)",
    ),
    "given to assembly": (
        "tl.inline_asm_elementwise('', '=r,l', [tle.gpu.local_ptr(vector)], tl.int32, False, 1)",
        "cannot take a local pointer",
        "inline_asm_elementwise",
    ),
    "allocated while still alive": (
        "for _ in range(n):\n"
        "    fresh = tle.gpu.alloc([64], tl.int32, init_value=1)\n"
        "    tl.store(y + i, vector.load())\n"
        "    vector = fresh",
        "allocate before the loop",
        "fresh = tle.gpu.alloc",
    ),
    "another shape in a loop": (
        "for _ in range(n):\n    vector = matrix.reshape([256])",
        "must keep its shape and dtype",
        "for _ in range(n)",
    ),
}


@pytest.mark.compiler
@pytest.mark.parametrize("case", UNPROVABLE)
def test_what_cannot_be_proven_is_refused(target, tmp_path, case):
    body, message, line = UNPROVABLE[case]
    with refused(message, line):
        kernel_from(PRELUDE + body, "y, n", tmp_path)[(1,)](target.zeros(64), 3)


#: Each access stays inside the allocation, which is all that the emulator checks.
STRAYS = {
    "tle.gpu.local_ptr(matrix, (0, i + n))": "dimension 1 of shape [4, 64] must be from 0 to 63, got 64",
    "tle.gpu.local_ptr(matrix, (1, i - n))": "dimension 1 of shape [4, 64] must be from 0 to 63, got -3",
    "tle.gpu.local_ptr(matrix.slot(0), (i + n,))": "dimension 0 of shape [64] must be from 0 to 63, got 64",
    "tle.gpu.local_ptr(matrix.subslice(0, 32), (0, i))": "must be from 0 to 31, got 32",
    "tle.gpu.local_ptr(matrix, (0, 61 + n)) + i * 0": "must be from 0 to 63, got 64",
    "tl.where(i > 0, tle.gpu.local_ptr(matrix, (0, i + n)), tle.gpu.local_ptr(vector))": "got 64",
    "tle.gpu.local_ptr(matrix.subslice(0, 2, 0).slot(n))": "slot or subslice must be from 0 to 1, got 3",
    "tle.gpu.local_ptr(matrix.slot(0).subslice(n, 64), (0,)) + i": "must be from 0 to 0, got 3",
}


@pytest.mark.parametrize("pointers", STRAYS)
@pytest.mark.target("interpreter")
def test_the_interpreter_checks_each_index_against_its_own_dimension(target, tmp_path, pointers):
    with refused(STRAYS[pointers], LOAD):
        kernel_from(f"{PRELUDE}pointers = {pointers}\n{LOAD}", "y, n", tmp_path)[(1,)](target.zeros(64), 3)


@pytest.mark.parametrize(
    "load",
    [
        "tl.load(tle.gpu.local_ptr(matrix, (0, i + n)), i + n < 64, 7)",
        "tl.load(tle.gpu.local_ptr(matrix, (0, 61 + n)) - 1 - i)",
        "tl.load((tle.gpu.local_ptr(matrix, (0, 61 + n)).to(tl.int64) - 4).to(tl.pointer_type(tl.int32, 3)))",
        "tl.load(tle.gpu.local_ptr(matrix.slot(n + 1)), i < 0, 7)",
    ],
)
def test_an_index_may_stray_if_nothing_is_accessed_there(target, tmp_path, load):
    kernel_from(f"{PRELUDE}matrix.store(7)\ntl.store(y + i, {load})", "y, n", tmp_path)[(1,)](
        y := target.zeros(64), 3
    )
    target.expect(y, [7] * 64)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int16", "int32", "int64"])
@pytest.mark.target("interpreter")
def test_the_interpreter_shows_a_forgotten_init_value(target, tmp_path, dtype):
    y = target.zeros(4, dtype=getattr(torch, dtype))
    kernel_from(
        "tl.store(y + tl.arange(0, 4), tle.gpu.alloc([4], y.dtype.element_ty).load())", "y", tmp_path
    )[(1,)](y)
    assert y.isnan().all() if y.is_floating_point() else (y.min() < -9 and y.max() > 9999)


@triton.jit(noinline=True)
def new_buffer():
    return tle.gpu.alloc([64], tl.int32)


@triton.jit
def add_through_memory(left, right):
    cell = tle.gpu.local_ptr(tle.gpu.alloc([1], tl.int32), (0,))
    tl.store(cell, left)
    return tl.load(cell) + right


@pytest.mark.compiler
def test_a_noinline_helper_cannot_hand_out_two_buffers(target):
    @triton.jit
    def kernel(y):
        first, second = new_buffer(), new_buffer()
        first.store(1)
        second.store(2)
        tl.store(y + tl.arange(0, 64), first.load())

    with refused("allocate in the callers", "return tle.gpu.alloc"):
        kernel[(1,)](target.zeros(64))


@pytest.mark.compiler
def test_a_combiner_cannot_use_shared_memory(target):
    @triton.jit
    def kernel(y):
        tl.store(y, tl.reduce(tl.arange(0, 64), 0, add_through_memory))

    with refused("function given to tt.reduce", "cell = tle.gpu.local_ptr"):
        kernel[(1,)](target.zeros(1))


@pytest.mark.compiler
def test_too_much_shared_memory_names_the_buffers(target):
    @triton.jit
    def kernel(y):
        hoard = tle.gpu.alloc([1 << 17], tl.int32)
        tl.store(y, tl.atomic_add(tle.gpu.local_ptr(hoard, (0,)), 1))

    with pytest.raises(
        triton.OutOfResources, match=r"Required: 524288.*Shrink.*hoard \(.*test_errors.py:\d+"
    ):
        kernel[(1,)](target.zeros(1))


@pytest.mark.skipif(RELEASE < (3, 6), reason="this Triton's interpreter never gives the builtins back")
def test_a_builtin_outside_a_kernel():
    with pytest.raises(ValueError, match=r"inside a @triton\.jit function"):
        tle.gpu.alloc([4], tl.int32)
