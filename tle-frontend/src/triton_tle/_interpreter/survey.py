"""Finds the plan of a launch, by running the kernel until it asks for a cluster or a grid barrier.

These runs are undone. The first has each program alone. A kernel that is meant for something else may fail
in it, or need its peers, before it has asked. It is then tried as a grid, and in the cluster of each mesh
that it can name.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from triton_tle._interpreter.launches import CLUSTER_SIZES, Plan, Request, groups
from triton_tle._interpreter.mesh_barriers import LateParty, MeshBarriers
from triton_tle._interpreter.programs import Program
from triton_tle._interpreter.scheduler import SCHEDULER
from triton_tle._triton.takeover import Launch
from triton_tle._triton.trials import Trial


class _Over(BaseException):
    """Ends a run. Triton's interpreter would wrap an `Exception`."""


class Survey:
    def __init__(self, launch: Launch, barriers: MeshBarriers) -> None:
        self._launch, self._barriers = launch, barriers
        self._found: Plan | None = None
        #: The first request that would give way to a grid barrier, or that changes nothing.
        self._offer: Request | None = None
        self._uses_meshes = False
        #: The sizes of cluster that are still to be tried.
        self._sizes = sorted(_cluster_sizes(launch))
        #: The plan of the current run.
        self._guess = Plan()

    def plan(self) -> Plan | None:
        """None if the kernel ran to its end without meshes. That run stands."""
        completed = self._try(Plan())
        if completed and not self._uses_meshes:
            return None
        for guess in () if completed else self._guesses():
            if self._found:
                break
            completed = self._try(guess) or completed
        offer = self._offer
        # After a failure, a grid barrier may have been still to come, so the offer's size proves no fault.
        return self._found or Plan(offer if offer and (completed or offer.size in CLUSTER_SIZES) else None)

    def saw_request(self, request: Request, optional: bool) -> None:
        self._uses_meshes = True
        if not optional and request.size > 1:
            self._found = Plan(request)
            raise _Over
        self._offer = self._offer or request

    def saw_grid_barrier(self, position: str) -> None:
        self._found = Plan(grid_barrier=position)
        raise _Over

    def saw_use_of_peers(self) -> None:
        """Alone, a program would take its own values for a peer's, and might use them as addresses."""
        self._uses_meshes = True
        if self._guess.size == 1 and self._sizes:
            raise _Over

    def _guesses(self) -> Iterator[Plan]:
        left_off = self._uses_meshes and bool(self._sizes)
        if math.prod(self._launch.grid) > 1:
            yield Plan(grid_barrier="unknown")
        while self._sizes:
            yield Plan(Request((self._sizes.pop(0),)))
        if left_off and not self._offer:
            yield Plan()

    def _try(self, guess: Plan) -> bool:
        """Whether the run came to its end."""
        self._guess, trial, completed = guess, Trial(), False
        # Their buffers must outlive the trial, which may have logged an address inside one.
        started: list[Program] = []
        self._barriers.start_again()
        with trial.running():
            try:
                for group in groups(guess, self._launch.grid):
                    started += group
                    SCHEDULER.run_together(group, self._run_program)
                    if guess.size > 1:  # If the guess is wrong, later clusters lie outside the user's grid.
                        break
                completed = True
            except (_Over, LateParty, Exception):
                pass  # If the fault is the kernel's own, the run that counts will meet it again.
            finally:
                if not completed or self._uses_meshes or guess != Plan():
                    trial.undo()
        return completed

    def _run_program(self) -> None:
        self._launch.kernel()
        if self._guess.size > 1 and not self._uses_meshes:  # The next rank may lie outside the grid too.
            raise _Over


def _cluster_sizes(launch: Launch) -> set[int]:
    """Those that the meshes among the kernel's arguments and globals may ask for."""
    sizes = set()
    for value in launch.mentions.values:
        if type(value).__name__ == "device_mesh":  # Its class is in a layer above this one.
            axes = list(zip(value.launch_dim_names, value.launch_shape, strict=True))
            named = ([size for name, size in axes if word in name] for word in ("cluster", "block", ""))
            sizes.add(math.prod(next(filter(None, named))))
    return sizes.intersection(CLUSTER_SIZES) - {1}
