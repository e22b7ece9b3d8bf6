"""Tensors that have a shape but no memory behind it."""

import pytest
import torch
import triton
import triton.language as tl
from torch.testing._internal.two_tensor import TwoTensor
from triton.tools.tensor_descriptor import TensorDescriptor

from tle_emulator import SanitizerError, emulate

pytestmark = pytest.mark.parametrize("sanitize", [True, False])


def resized(size, first=0):
    x = torch.ones(first + 64)[first:]
    x.untyped_storage().resize_(size)
    return x


def without_storage():
    ones = torch.ones(64)
    return [
        torch._efficientzerotensor(64),
        torch._to_functional_tensor(ones),
        TwoTensor(ones, ones),
        resized(0),
        resized(0, first=1 << 16),  # Its address is the emulator's for shared memory.
    ]


@triton.jit
def copy_kernel(source, out, count):
    i = tl.arange(0, 64)
    tl.store(out + i, tl.load(source + i, mask=i < count, other=7))


@pytest.mark.parametrize("gpu", ["nvidia", "amd"])
def test_missing_memory_may_be_passed_but_not_touched(gpu, sanitize):
    out = torch.zeros(64)
    with emulate(gpu, sanitize=sanitize):
        for x in without_storage():
            copy_kernel[(1,)](x, out, 0)
            assert out.sum() == 7 * 64
            with pytest.raises(SanitizerError, match=r"tensor 'source' .* it has no storage"):
                copy_kernel[(1,)](x, out, 64)
        with pytest.raises(SanitizerError, match=r"writes .* byte 128 of tensor 'out' .* storage was shrunk"):
            copy_kernel[(1,)](out, resized(128), 64)


class Forwarding(TwoTensor):
    def data_ptr(self):
        return self.a.data_ptr()


def test_a_wrapper_may_point_at_the_tensor_inside_it(sanitize):
    x, out = torch.arange(64.0), torch.zeros(64)
    with emulate("nvidia", sanitize=sanitize):
        copy_kernel[(1,)](Forwarding(x, x), out, 64)
    assert torch.equal(out, x)


@triton.jit
def descriptor_kernel(source, out):
    tl.store(out + tl.arange(0, 64), source.load([0]))


@pytest.mark.parametrize("gpu", ["nvidia", "amd"])
def test_a_descriptor_of_missing_memory(gpu, sanitize):
    with emulate(gpu, sanitize=sanitize), pytest.raises(SanitizerError, match="it has no storage"):
        descriptor_kernel[(1,)](TensorDescriptor.from_tensor(resized(0), [64]), torch.zeros(64))


@triton.jit
def indirect_kernel(table, out):
    tl.store(out, tl.load(tl.load(table).to(out.dtype)))


def test_the_search_for_an_address_passes_over_them(sanitize):
    alive, x, out = without_storage(), torch.tensor([5.0]), torch.zeros(1)
    torch.vmap(lambda row: alive.append(row) or row)(torch.ones(2, 2))
    with emulate("nvidia", sanitize=sanitize):
        indirect_kernel[(1,)](torch.tensor([x.data_ptr()]), out)
        with pytest.raises(SanitizerError, match="address 0x10, outside the tensor arguments"):
            indirect_kernel[(1,)](torch.tensor([16]), out)
    assert out.item() == 5
