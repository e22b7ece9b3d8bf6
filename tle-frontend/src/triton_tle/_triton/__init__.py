"""The only package that knows which Triton release it is on, or touches Triton's private names."""

import re

import triton

_OLDEST, _NEWEST = (3, 5), (3, 9)

RELEASE = tuple(int(part) for part in re.findall(r"\d+", triton.__version__)[:2])

if not _OLDEST <= RELEASE <= _NEWEST:
    from triton_tle._vendors import working

    # An ImportError, because that is what libraries catch before they fall back to plain Triton.
    raise ImportError(
        "TLE supports Triton {}.{} to {}.{}, but found Triton {}. Install a supported release, or your "
        "GPU vendor's build of one.".format(*_OLDEST, *_NEWEST, triton.__version__)
        + "".join(f"\n  {vendor.host_release}" for vendor in working() if vendor.host_release)
    )


def why_too_old_for_partitions() -> str | None:
    if RELEASE >= (3, 6):
        return None
    return f"it needs Triton 3.6 or later, and this is {triton.__version__}; upgrade Triton"
