"""Builds the bindings in this folder with nvcc, against headers from the peers' wheels."""

from __future__ import annotations

import ctypes
import fcntl
import functools
import json
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import torch

_CUB, _FLASHINFER = "nvidia-cuda-cccl==13.3.5.0.6", "flashinfer-python==0.7.8.post1"
_SGLANG, _FFI = "sglang==1.0.1", "apache-tvm-ffi==0.1.11"
_DEEP_SELECT = "sglang/kernels/jit/csrc/deep_select/vendor"
#: For the bindings whose names start so: wheels, and the folders of each that are needed.
WHEELS = {
    "cub": {_CUB: ["nvidia/cu13/include/cccl"]},
    "flashinfer": {
        _FLASHINFER: [
            f"flashinfer/data/{folder}"
            for folder in ("include", "csrc", "cccl/cub", "cccl/libcudacxx/include", "cccl/thrust")
        ],
        _FFI: ["tvm_ffi/include", "tvm_ffi/lib"],
    },
    # An install of nvcc alone has no cuRAND.
    "flashinfer_sampling": {"nvidia-curand==10.4.0.35": ["nvidia/cu13/include"]},
    "sglang": {
        _SGLANG: ["sglang/kernels/jit/include", "sglang/kernels/jit/csrc"],
        _FFI: ["tvm_ffi/include", "tvm_ffi/lib"],
    },
    "sglang_deep_select": {
        _SGLANG: [_DEEP_SELECT, f"{_DEEP_SELECT}/3rdparty/kerutils/include"],
        _FLASHINFER: ["flashinfer/data/cutlass/include"],
    },
}
#: For some bindings, the flags that the peer's own build adds.
_FLAGS = {
    **{
        name: ["--use_fast_math", "-DFLASHINFER_ENABLE_F16", "-DFLASHINFER_ENABLE_BF16"]
        for name in ("flashinfer", "flashinfer_cub", "flashinfer_sampling")
    },
    "sglang_deep_select": [
        "--expt-extended-lambda",
        "--use_fast_math",
        "--ftz=false",
        "-Xptxas=--register-usage-level=10",
    ],
}
CACHE = Path(os.environ.get("TLE_BENCH_CACHE", Path.home() / ".cache/tle-bench")).resolve()


class Unavailable(Exception):
    """A peer cannot run here."""


def _root(wheel: str) -> Path:
    return CACHE / wheel.replace("==", "-")


def _fetch(wheel: str, folders: list[str]) -> None:
    """Unpack a wheel, without installing it."""
    if all((_root(wheel) / folder).exists() for folder in folders):
        return
    download = CACHE / "wheels" / wheel
    pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
    if not any(download.glob("*.whl")) and subprocess.run([*pip, "-d", download, wheel]).returncode:
        raise Unavailable(f"needs {wheel}, which pip cannot download")
    with zipfile.ZipFile(next(download.glob("*.whl"))) as files:
        files.extractall(_root(wheel), [name for name in files.namelist() if name.startswith(tuple(folders))])


def _cut_fused_sampler(variant: object) -> Path:
    """A folder with one kernel of FlashInfer's fused sampler. All of them together are 50 MB of source."""
    generated = _root(_FLASHINFER) / "flashinfer/data/csrc/cake_sampling/generated"
    symbol, start = f"kernel_cake_radix_topk_{variant}", "#define CAKE_INF "
    manifest = json.loads((generated / "manifest.json").read_text())
    entry = next(each for each in manifest["stage1"] if each["symbol"] == symbol)
    # What precedes the first kernel is shared by all, but for that kernel's macros.
    first = (generated / "cake_sampling_kernels_part1.cuh").read_text().partition('extern "C"')[0]
    preamble = "".join(line for line in first.splitlines(keepends=True) if not line.startswith("#define"))
    kernels = (kernel for part in generated.glob("*.cuh") for kernel in part.read_text().split(start))
    kernel = next(kernel for kernel in kernels if f"\n{symbol}(" in kernel)
    keys = {"KERNEL": "symbol", "CLUSTER": "cluster", "BLOCK": "block_threads"}
    keys["SHARED_BYTES"] = "dynamic_smem_bytes"
    launch = "".join(f"\n#define {name} {entry[key]}\n" for name, key in keys.items())
    folder = generated / symbol
    folder.mkdir(exist_ok=True)
    if not (header := folder / "fused_sampler.cuh").exists():
        header.write_text(preamble + start + kernel + launch)
    return folder


def build(name: str, capability: int, **defines: object) -> Path:
    library = CACHE / ("-".join(map(str, [name, capability, *defines.values()])) + ".so")
    if library.exists():
        return library
    if not shutil.which("nvcc"):
        raise Unavailable("needs nvcc 13 on the path")
    source = Path(__file__).with_name(f"{name}.cu")
    wheels = [each for start, needed in WHEELS.items() if name.startswith(start) for each in needed.items()]
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for wheel, folders in wheels:
            _fetch(wheel, folders)
        includes = [_root(wheel) / folder for wheel, folders in wheels for folder in folders]
        if name == "flashinfer_fused":
            includes.append(_cut_fused_sampler(defines["PEER_VARIANT"]))
    target = f"{capability}{'a' * (capability >= 90)}"
    flags = ["-std=c++20", "-O3", "-DNDEBUG", "--expt-relaxed-constexpr", "-Xfatbin=-compress-all"]
    flags += [f"-gencode=arch=compute_{target},code=sm_{target}", f"-DSGL_CUDA_ARCH={10 * capability}"]
    flags += _FLAGS.get(name, [])
    flags += [f"-I{folder}" for folder in includes]
    flags += [f"-D{key}={value}" for key, value in defines.items()]
    partial = library.with_suffix(f".{os.getpid()}")
    command = ["nvcc", *flags, "-shared", "-Xcompiler=-fPIC", "-Xlinker=-s", "-o", str(partial), str(source)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise Unavailable(f"nvcc cannot build {source.name}:\n{result.stderr[-2000:]}")
    return partial.rename(library)


def _c_value(argument: torch.Tensor | float | None) -> object:
    if isinstance(argument, torch.Tensor):
        return ctypes.c_void_p(argument.data_ptr())
    return ctypes.c_float(argument) if isinstance(argument, float) else argument


@functools.cache
def load(name: str, function: str, **defines: object) -> Callable[..., None]:
    """A function of tensors and numbers, which launches on the default stream."""
    if not torch.version.cuda:
        raise Unavailable("needs an NVIDIA GPU")
    major, minor = torch.cuda.get_device_capability()
    library = build(name, 10 * major + minor, **defines)
    if name.startswith("sglang"):
        ctypes.CDLL(str(_root(_FFI) / "tvm_ffi/lib/libtvm_ffi.so"), ctypes.RTLD_GLOBAL)
    entry = ctypes.CDLL(str(library))[function]

    def call(*arguments: torch.Tensor | float | None) -> None:
        if error := entry(*map(_c_value, arguments)):
            raise Unavailable(f"{name}'s {function} failed with CUDA error {error}")

    return call
