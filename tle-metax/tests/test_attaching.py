"""The five stages, a fake SDK, and a stand-in for MetaX's Triton."""

import sys

import pytest
import triton
import triton.experimental.tle.language as tle
import triton.language as tl
from triton.backends.compiler import GPUTarget

from tle_testing.source import run_python

pytestmark = pytest.mark.compiler

# Notes its command line, and copies its input to its output.
FAKE_TOOL = f"""#!{sys.executable}
import os, shutil, sys
print(os.path.basename(sys.argv[0]), *sys.argv[1:], file=open(os.environ["MACA_PATH"] + "/log", "a"))
shutil.copy(next(word for word in sys.argv[1:] if "/kernel." in word), sys.argv[sys.argv.index("-o") + 1])
"""


@triton.jit
def kernel(y):
    i = tl.arange(0, 64)
    tl.store(y + i, tle.gpu.alloc([64], tl.int32, init_value=i).load())


def compile_offline():
    return triton.compile(triton.compiler.ASTSource(kernel, {"y": "*i32"}), GPUTarget("maca", 80, 64))


@pytest.fixture
def sdk(tmp_path, monkeypatch):
    root = tmp_path / "maca sdk"
    for name in ("llvm-link", "llvm-dis", "mxcc"):
        tool = root / "mxgpu_llvm/bin" / name
        tool.parent.mkdir(parents=True, exist_ok=True)
        tool.write_text(FAKE_TOOL)
        tool.chmod(0o755)
    (root / "lib").mkdir()
    for name in ("kernellib", "mathlib"):
        (root / f"lib/maca_{name}.bc").touch()
    monkeypatch.setenv("MACA_PATH", str(root))
    monkeypatch.setenv("TRITON_ALWAYS_COMPILE", "1")
    return root


def test_without_the_sdk_the_stages_end_by_saying_what_is_missing(monkeypatch):
    monkeypatch.delenv("MACA_PATH", raising=False)
    compiled = compile_offline()
    assert list(compiled.asm)[-5:] == ["ttir", "ttgir", "mlir", "llir", "mcfatbin"]
    assert "llvm.func @kernel" in compiled.asm["mlir"]
    assert compiled.metadata.shared == 256 and compiled.metadata.name == "kernel"
    assert "MACA_PATH is not set" in compiled.metadata.missing


def test_with_the_sdk_mxcc_gets_the_linked_ir(sdk):
    compiled = compile_offline()
    assert compiled.kernel.decode() == compiled.asm["llir"]
    link, disassemble, mxcc = (sdk / "log").read_text().splitlines()
    assert link.startswith("llvm-link") and f"{sdk}/lib/maca_mathlib.bc --only-needed" in link
    assert disassemble.startswith("llvm-dis")
    assert mxcc.startswith("mxcc --fatbin") and f"-input-is-device --maca-path {sdk} " in mxcc


def test_an_incomplete_sdk(sdk):
    (sdk / "mxgpu_llvm/bin/mxcc").unlink()
    with pytest.raises(triton.CompilationError, match=r"but it lacks .*mxgpu_llvm/bin/mxcc"):
        compile_offline()


def test_a_failure_of_mxcc_keeps_its_message(sdk):
    (sdk / "mxgpu_llvm/bin/mxcc").write_text("#!/bin/sh\necho no such register >&2\nexit 3\n")
    with pytest.raises(triton.CompilationError, match="mxcc failed with status 3:\nno such register"):
        compile_offline()


def test_a_backend_that_the_host_brings_is_wrapped_in_place_of_the_offline_one(tmp_path):
    program = """
        import torch, triton, triton.language as tl
        from triton.backends import Backend, backends
        from tle_metax._offline import OfflineMaca

        class MACABackend(OfflineMaca):
            supports_target = staticmethod(lambda target: target.backend == "maca")

            def add_stages(self, stages, options, language):
                print("the host's stages")
                super().add_stages(stages, options, language)

        backends["metax"] = Backend(MACABackend, backends["tle"].driver)
        import triton.experimental.tle.language as tle

        @triton.jit
        def kernel(y):
            tl.store(y + tl.arange(0, 4), tle.cumsum(tl.arange(0, 4))[0])

        y = torch.zeros(4, dtype=torch.int32)
        kernel[(1,)](y)
        print(y.tolist())
    """
    assert run_python(program, tmp_path, TLE_EMULATE="metax") == "the host's stages\n[0, 0, 1, 3]"


def test_a_triton_that_is_too_old_names_one_that_works(tmp_path):
    program = "import triton\ntriton.__version__ = '3.0.0+metax3.7.2.0'\nimport triton_tle.language"
    error = run_python(program, tmp_path)
    assert "found Triton 3.0.0+metax3.7.2.0" in error and "MetaX: triton 3.6.0+metax" in error
