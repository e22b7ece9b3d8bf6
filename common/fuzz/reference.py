"""The interpreter's results. Triton picks its interpreter for a whole process, so they come from another."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import traceback
from pathlib import Path

import torch

from fuzz.launch import launch
from fuzz.program import Program


class Reference:
    def __init__(self) -> None:
        inherited = {name: value for name, value in os.environ.items() if name != "TLE_EMULATE"}
        paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._process = subprocess.Popen(
            [sys.executable, "-W", "ignore::RuntimeWarning", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=inherited | {"TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(paths)},
        )

    def results(self, program: Program, seed: int, path: Path) -> torch.Tensor:
        assert self._process.stdin and self._process.stdout
        pickle.dump((program, seed, path), self._process.stdin)
        self._process.stdin.flush()
        answer = pickle.load(self._process.stdout)
        if isinstance(answer, str):
            raise RuntimeError(f"the interpreter failed:\n{answer}")
        return torch.from_numpy(answer)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _serve() -> None:
    while True:
        try:
            program, seed, path = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        try:
            answer: object = launch(program, seed, "cpu", path).numpy()
        except Exception:
            answer = traceback.format_exc(limit=-3)
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
