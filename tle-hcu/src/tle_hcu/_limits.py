"""What each architecture offers. Hygon's Triton names its backend as AMD's does, so only these tell."""

from typing import NamedTuple

from triton_tle.plugin import Limits, Target


class Arch(NamedTuple):
    shared_kib: int = 64
    #: Whether Triton's own lowering moves values between lanes with DPP, so that ours may.
    dpp: bool = True
    #: Whether stock Triton compiles for it. Its pipeliner leaves a loop alone on request; Hygon's may not.
    stock: bool = False

    @property
    def limits(self) -> Limits:
        return Limits(shared_bytes=self.shared_kib * 1024, threads=1024, vector_bytes=16, tiles=True)


ARCHS = {
    # Hygon
    "gfx926": Arch(dpp=False),
    "gfx928": Arch(),
    "gfx92a": Arch(),
    "gfx936": Arch(),
    "gfx938": Arch(),
    "gfx946": Arch(shared_kib=160),
    # AMD
    "gfx908": Arch(dpp=False, stock=True),
    "gfx90a": Arch(stock=True),
    "gfx942": Arch(stock=True),
}


def arch_of(target: Target) -> str:
    """Without features such as `:xnack-`."""
    return str(target.arch).partition(":")[0]
