"""The `tle` command, as a process of its own."""

import json
import os
import subprocess
import sys

TLE = [sys.executable, "-c", "from triton_tle._cli import main; raise SystemExit(main())"]


def selftest(*arguments, **variables):
    """Run `tle selftest --json`, and return its report and each check's result by name."""
    done = subprocess.run(
        [*TLE, "selftest", "--json", *arguments], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.stderr == ""
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["passed"] else 1)
    return report, {check["name"]: check for check in report["checks"]}
