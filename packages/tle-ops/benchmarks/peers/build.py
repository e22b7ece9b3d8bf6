"""Builds the bindings in this folder with nvcc, against headers from the peers' wheels."""

from __future__ import annotations

import ctypes
import fcntl
import functools
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import torch

#: Each wheel, and the folders of it that are needed.
WHEELS = {
    "nvidia-cuda-cccl==13.3.5.0.6": ["nvidia/cu13/include/cccl"],
    "flashinfer-python==0.6.6": ["flashinfer/data/include"],
    "sglang==1.0.1": ["sglang/kernels/jit/include", "sglang/kernels/jit/csrc"],
    "apache-tvm-ffi==0.1.11": ["tvm_ffi/include", "tvm_ffi/lib"],
}
CACHE = Path(os.environ.get("TLE_BENCH_CACHE", Path.home() / ".cache/tle-bench")).resolve()


class Unavailable(Exception):
    """A peer cannot run here."""


def _fetch() -> None:
    """Unpack the wheels, without installing them."""
    for wheel, folders in WHEELS.items():
        if not all((CACHE / folder).exists() for folder in folders):
            download = CACHE / "wheels" / wheel
            pip = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--only-binary=:all:"]
            subprocess.run([*pip, "-d", download, wheel], check=True)
            with zipfile.ZipFile(next(download.glob("*.whl"))) as files:
                files.extractall(
                    CACHE, [name for name in files.namelist() if name.startswith(tuple(folders))]
                )


def build(name: str, capability: int, **defines: object) -> Path:
    source = Path(__file__).with_name(f"{name}.cu")
    library = CACHE / ("-".join(map(str, [name, capability, *defines.values()])) + ".so")
    if library.exists():
        return library
    if not shutil.which("nvcc"):
        raise Unavailable("needs nvcc 13 on the path")
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        _fetch()
    folders = [str(CACHE / folder) for folders in WHEELS.values() for folder in folders]
    flags = ["-std=c++20", "-O3", "-DNDEBUG", "--expt-relaxed-constexpr", f"-arch=sm_{capability}"]
    if name.startswith("sglang"):  # It is written for the toolkit's own CUB.
        folders, flags = folders[1:], [*flags, f"-DSGL_CUDA_ARCH={10 * capability}"]
    flags += [f"-I{folder}" for folder in folders] + [f"-D{key}={value}" for key, value in defines.items()]
    partial = library.with_suffix(f".{os.getpid()}")
    command = ["nvcc", *flags, "-shared", "-Xcompiler=-fPIC", "-Xlinker=-s", "-o", str(partial), str(source)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise Unavailable(f"nvcc cannot build {source.name}:\n{result.stderr[-2000:]}")
    return partial.rename(library)


@functools.cache
def load(name: str, function: str, **defines: object) -> Callable[..., None]:
    """A function of tensors and integers, which launches on the default stream."""
    if not torch.version.cuda:
        raise Unavailable("needs an NVIDIA GPU")
    major, minor = torch.cuda.get_device_capability()
    library = build(name, 10 * major + minor, **defines)
    if name.startswith("sglang"):
        ctypes.CDLL(str(CACHE / "tvm_ffi/lib/libtvm_ffi.so"), ctypes.RTLD_GLOBAL)
    entry = ctypes.CDLL(str(library))[function]

    def call(*arguments: torch.Tensor | int | None) -> None:
        if error := entry(*(ctypes.c_void_p(a.data_ptr()) if torch.is_tensor(a) else a for a in arguments)):
            raise Unavailable(f"{name}'s {function} failed with CUDA error {error}")

    return call
