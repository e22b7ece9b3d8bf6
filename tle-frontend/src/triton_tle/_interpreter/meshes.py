"""The builtins between programs, and the launch of a kernel that has them.

The compiler sees all of a kernel before it is launched. Here a survey finds the plan first, and then the run
that counts checks each call against that plan, as `_passes/meshes/launch.py` does.
"""

from __future__ import annotations

import contextlib
import math
from dataclasses import dataclass, field

from triton_tle._errors import check
from triton_tle._interpreter import programs
from triton_tle._interpreter.launches import CLUSTER_SIZES, Plan, Request, groups
from triton_tle._interpreter.mesh_barriers import LateParty, MeshBarriers
from triton_tle._interpreter.scheduler import SCHEDULER
from triton_tle._interpreter.shared_memory import REFERENCE as MEMORY
from triton_tle._interpreter.survey import Survey
from triton_tle._shapes import Shape
from triton_tle._triton import interpreter
from triton_tle._triton.builtins import Tensor
from triton_tle._triton.takeover import Launch
from triton_tle._triton.trials import Trial


@dataclass
class _Run:
    launch: Launch
    barriers: MeshBarriers
    #: None once the plan is known.
    survey: Survey | None
    plan: Plan = field(default_factory=Plan)


class Meshes:
    def __init__(self) -> None:
        self._run: _Run | None = None

    def launch(self, launch: Launch) -> None:
        if not math.prod(launch.grid):
            return
        barriers = MeshBarriers()
        survey = Survey(launch, barriers)
        self._run = run = _Run(launch, barriers, survey)
        try:
            if (plan := survey.plan()) is not None:
                run.survey, run.plan = None, plan
                while not _ran_to_its_end(run):
                    pass
        finally:
            self._run = None

    def ask_for_cluster(self, shape: Shape, optional: bool) -> None:
        run, request = self._running(), Request(shape, interpreter.kernel_line(source=False))
        if run.survey:
            run.survey.saw_request(request, optional)
            return
        first = run.plan.cluster
        if optional and not first:
            return
        if first:
            check(
                shape == first.shape,
                f"a kernel has one shape of cluster: {list(first.shape)} at {first.position}, "
                f"but {list(shape)} here",
            )
        _check_size(request)
        if request.size > 1 and run.plan.grid_barrier:
            raise _both(run.plan.grid_barrier)
        check(
            request.size == run.plan.size,
            "the interpreter's first run of this kernel did not get to this call; call tle.shard_id earlier",
        )

    def barrier(self, grid: bool, members: Shape | None) -> None:
        run, me = self._running(), programs.current()
        if grid:
            if run.survey:
                run.survey.saw_grid_barrier(interpreter.kernel_line())
            if run.plan.cluster:
                raise _both(run.plan.cluster.position)
            run.barriers.wait("grid", math.prod(run.launch.grid), "the whole grid")
            return
        if run.survey:
            run.survey.saw_use_of_peers()
        if members is None and me.cluster.size > 1:
            run.barriers.wait("cluster", me.cluster.size, "its whole cluster")
        elif members and me.rank in members:
            run.barriers.wait(members, len(members), f"ranks {list(members)} of its cluster")

    def remote(self, pointers: Tensor, rank: Tensor) -> Tensor:
        run, peer, size = (
            self._running(),
            int(interpreter.array(rank).item()),
            programs.current().cluster.size,
        )
        if run.survey:
            run.survey.saw_use_of_peers()
            return MEMORY.remote(pointers, peer % size)
        check(
            run.plan.cluster or not peer, "nothing gives this kernel a cluster; pass scope=mesh to tle.remote"
        )
        if run.plan.cluster:
            _check_size(run.plan.cluster)
        check(0 <= peer < size, f"shard_id must be from 0 to {size - 1} in this cluster, got {peer}")
        return MEMORY.remote(pointers, peer)

    def _running(self) -> _Run:
        if self._run is None:
            raise ValueError(
                "the interpreter looks for shard_id, remote and distributed_barrier before it starts a "
                "kernel, and missed this call; name the builtin in a @triton.jit function, and set "
                "TRITON_INTERPRET=1 before TLE is imported"
            )
        ctas = self._run.launch.num_ctas
        check(ctas == 1, f"TLE takes clusters from a tle.device_mesh: use num_ctas=1, not {ctas}")
        return self._run


def _check_size(request: Request) -> None:
    check(
        request.size in CLUSTER_SIZES,
        f"this mesh asks for a cluster of {request.size} programs, and the interpreter has the sizes "
        f'{list(CLUSTER_SIZES)}. Axes with "cluster" in their names form it or, without any, those with '
        '"block"',
    )


def _both(other: str) -> ValueError:
    """For the later of a grid barrier and a request for a cluster. `other` is the position of the earlier."""
    return ValueError(
        f"a grid barrier cannot be used in a clustered kernel ({other}); "
        "use the cluster's barrier, or two launches"
    )


def _ran_to_its_end(run: _Run) -> bool:
    """Only a kernel with partitions may have to start again, so the others print at once."""
    trial, partitioned = Trial(), "warp_specialize" in run.launch.mentions.names
    run.barriers.start_again()
    with trial.running() if partitioned else contextlib.nullcontext():
        try:
            for group in groups(run.plan, run.launch.grid):
                SCHEDULER.run_together(group, run.launch.kernel)
        except LateParty:
            trial.undo()
            return False
    return True


REFERENCE = Meshes()
