"""The backend interface. Vendors import it from `triton_tle.plugin`, which has the conventions."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, TypeAlias

from triton_tle._ir.effects import AtomicKind, Effect

if TYPE_CHECKING:  # Importing these loads xDSL.
    from triton_tle._ir.module import Module
    from triton_tle._ir.staged_buffer import StagedBuffer

#: The version of this interface. A vendor's wheel and its plugin tarball state the one that they were written
#: for.
INTERFACE = 1

#: A scalar that one thread holds. Only an `Emitter` can look inside it.
Value: TypeAlias = Any
#: One of Triton's stages: from the previous stage's result and the kernel's metadata, to its own result.
Stage: TypeAlias = Callable[[Any, dict[str, Any]], Any]


class Target(Protocol):
    """Triton's description of the GPU that a kernel is compiled for."""

    @property
    def backend(self) -> str: ...

    @property
    def arch(self) -> int | str: ...

    @property
    def warp_size(self) -> int: ...


@dataclass(frozen=True)
class TensorMemory:
    """A memory of 32-bit words in lanes and columns. Thread `n` of a program reaches lane `n % lanes`."""

    lanes: int
    columns: int
    #: A block of it has all lanes, and a power of two of columns from this number on.
    least_columns: int


@dataclass(frozen=True)
class Concurrency:
    """What a target offers to partitions, barriers and pipes."""

    #: Warps come in groups of this many, which share a budget of registers and run a matrix product together.
    group_warps: int
    #: The hardware's numbered barriers. Triton takes some.
    named_barriers: int
    #: Those of a whole program, if its groups of warps can trade them.
    registers: int | None
    #: Whether it has a `Lowering.engines`.
    engines: bool


@dataclass(frozen=True)
class Meshes:
    """What a target offers between programs. A barrier for the whole grid is always part of it."""

    #: How many programs a cluster may have. Empty on a target without clusters.
    cluster_sizes: tuple[int, ...]


@dataclass(frozen=True)
class Limits:
    """What one program may use on a target."""

    shared_bytes: int
    threads: int
    #: The widest single access to shared memory. TLE uses 16 at most, the alignment of every buffer.
    vector_bytes: int
    #: Whether buffers that move a slot at a time may be staged in Triton's own shared-memory descriptors.
    tiles: bool = False
    #: A target that has it also has a `Lowering.tensor_memory`.
    tensor_memory: TensorMemory | None = None
    #: The most threads that the vendor's runtime is known to launch, if that is fewer than `threads`.
    #: A larger kernel compiles with a warning.
    launch_threads: int | None = None
    #: A target that has it also has a `Lowering.signals`.
    concurrency: Concurrency | None = None
    #: A target that has it also has a `Lowering.meshes`, and its `Backend.adapt` makes the launch that the
    #: metadata's `tle_mesh` asks for.
    meshes: Meshes | None = None
    #: Whether Triton's pipeliner may be given a loop that only reads buffers. It must copy only pure ops, and
    #: move none out of the loop but into a prologue or an epilogue.
    pipelined_reads: bool = False
    #: Whether part of a staged buffer's slot may be read through a `ttg.memdesc_subslice`.
    slot_parts: bool = False


@dataclass(frozen=True)
class Atomic:
    """One read-modify-write of shared memory."""

    kind: AtomicKind
    #: What the memory holds. Operands and result are integers of the same width, even for `fadd`.
    element: str
    ordering: Literal["relaxed", "acquire", "release", "acq_rel"]
    returns: bool


@dataclass(frozen=True)
class Tool:
    """A program that some uses of a vendor's wheel need."""

    name: str
    #: Where it is, if it was found.
    path: str | None
    #: What it is for, and how to get it.
    advice: str


class Emitter(Protocol):
    """Appends per-thread operations at the place being lowered."""

    def type_of(self, value: Value) -> str: ...

    def constant(self, number: int, type: str = "i32") -> Value: ...

    def cast(self, value: Value, type: str) -> Value:
        """Keep the bits: reinterpret, zero-extend or truncate."""

    def regroup(self, values: Sequence[Value], type: str) -> list[Value]:
        """The same bytes, lowest first, as wider or narrower integers."""

    def call(self, symbol: str, arguments: Sequence[Value], result: str) -> Value:
        """Call a function of the device library."""

    def asm(
        self, text: str, constraints: str, arguments: Sequence[Value], results: Sequence[str] = ()
    ) -> list[Value]:
        """Inline assembly with side effects, in LLVM's syntax."""

    def op(self, name: str, operands: Sequence[Value], result: str = "", properties: str = "") -> Value:
        """An op of MLIR's `arith` or `llvm` dialect, with its properties as MLIR prints them."""

    def when(
        self, mask: Value | None, build: Callable[[Emitter], Sequence[Value]], otherwise: Sequence[Value] = ()
    ) -> list[Value]:
        """What `build` emits and returns, in threads where `mask` is set; `otherwise` in the rest."""

    def repeat(self, start: Value, build: Callable[[Emitter, Value], tuple[Value, Value]]) -> Value:
        """A loop. `build` gives the next value, from `start` on, and an `i1` that makes it the result."""


class TensorMemoryLowering(ABC):
    """A target's instructions for its `TensorMemory`. Adding to an `i32` address moves it by columns."""

    @abstractmethod
    def allocate(self, emit: Emitter, words: Sequence[Value], columns: Sequence[int]) -> None:
        """In one warp, take all the program's blocks, largest first, and write them to shared `words`."""

    @abstractmethod
    def free(self, emit: Emitter, blocks: Sequence[Value], columns: Sequence[int]) -> None:
        """In the same warp, free blocks."""

    @abstractmethod
    def host_allocates(self, ops: Collection[str]) -> bool:
        """Whether Triton takes tensor memory for a kernel with ops of these names. TLE then borrows."""

    @abstractmethod
    def borrow(self, emit: Emitter, columns: int) -> Value:
        """A block within Triton's allocation."""

    @abstractmethod
    def give_back(self, emit: Emitter, block: Value) -> None:
        """Keep Triton from using a borrowed block before this point."""

    @abstractmethod
    def host_columns(self, metadata: Mapping[str, Any]) -> int:
        """The size of Triton's allocation, from the metadata of a kernel that is lowered."""

    @abstractmethod
    def synchronise(self, emit: Emitter, barrier: Callable[[], None]) -> None:
        """Emit the program's `barrier`, with whatever makes it order tensor memory too."""

    @abstractmethod
    def address(self, emit: Emitter, block: Value, lane: Value, column: Value) -> Value:
        """What the thread of this `lane` gives to `load` and `store` to reach a `column` of a block."""

    @abstractmethod
    def load(self, emit: Emitter, address: Value, count: int) -> list[Value]:
        """Read a power of two of adjacent words, in every thread, and wait for them."""

    @abstractmethod
    def store(self, emit: Emitter, address: Value, words: Sequence[Value]) -> None:
        """Write a power of two of adjacent words, in every thread, and wait until they are there."""


class SignalLowering(ABC):
    """A target's instructions for barriers between partitions. All lanes of a warp call each together.

    A `cell` is the address of a barrier's 8 bytes. Its phase ends once it has had its count of arrivals.
    """

    @abstractmethod
    def initialise(self, emit: Emitter, cell: Value, count: int, mask: Value) -> None: ...

    @abstractmethod
    def arrive(self, emit: Emitter, cell: Value, count: int) -> None:
        """Arrive `count` times, after the thread's earlier accesses."""

    def arrive_as_warp(self, emit: Emitter, cell: Value, count: int, leader: Value) -> None:
        """As `arrive`, but the lane that is the `leader` may arrive for all."""
        self.arrive(emit, cell, count)

    @abstractmethod
    def wait(self, emit: Emitter, cell: Value, parity: Value) -> None:
        """Block while the number of the current phase has this parity."""

    @abstractmethod
    def meet(self, emit: Emitter, cell: Value, count: int) -> None:
        """`arrive`, and wait for the end of that phase."""

    @abstractmethod
    def named(self, emit: Emitter, number: int, threads: int, waits: bool) -> None:
        """Arrive at one of the hardware's barriers, which counts `threads`."""

    @abstractmethod
    def copy(
        self, emit: Emitter, address: Value, source: Value, size: int, mask: Value | None, reads: Value | None
    ) -> None:
        """Start a copy of 4, 8 or 16 bytes from the `i64` address `source`, or zeros unless it `reads`."""

    @abstractmethod
    def hold_for_copies(self, emit: Emitter, cell: Value) -> None:
        """Keep the current phase from ending before this thread's copies have."""

    @abstractmethod
    def finish_copies(self, emit: Emitter) -> None:
        """Wait for this thread's copies."""


@dataclass(frozen=True)
class Panels:
    """A factor of a matrix product in shared memory: swizzled panels that lie side by side in the matrix."""

    #: Its first element, whose row is a multiple of 8, is `offset` bytes past this `i32` address.
    address: Value
    offset: int
    #: The bytes in a row of a panel, and those from one panel to the next.
    width: int
    stride: int
    #: Whether a row runs along the dimension that the product sums over.
    along_depth: bool


@dataclass(frozen=True)
class Product:
    """One instruction's worth of a matrix product: 64 rows, and 32 bytes of depth."""

    #: In shared memory, or the thread's four words of it.
    left: Panels | Sequence[Value]
    right: Panels
    #: The element types of the two factors, and of the sums.
    elements: tuple[str, str, str]
    columns: int


class EngineLowering(ABC):
    """A target's instructions for the units that work on shared memory while its threads run on."""

    @abstractmethod
    def fence(self, emit: Emitter) -> None:
        """Let the engines see the stores that this thread has made or seen."""

    @abstractmethod
    def expect(self, emit: Emitter, cell: Value, size: int, mask: Value) -> None:
        """Keep a barrier's current phase from ending before `size` more bytes have landed."""

    @abstractmethod
    def load(
        self, emit: Emitter, address: Value, descriptor: Value, at: Sequence[Value], cell: Value, mask: Value
    ) -> None:
        """Start to copy one panel in. `descriptor` is the `i64` address of Triton's tensor descriptor."""

    @abstractmethod
    def store(
        self, emit: Emitter, address: Value, descriptor: Value, at: Sequence[Value], mask: Value
    ) -> None:
        """Start to copy one panel out."""

    @abstractmethod
    def drain(self, emit: Emitter) -> None:
        """Wait until this thread's copies out have read shared memory."""

    def renew(self, emit: Emitter, words: Sequence[Value]) -> list[Value]:
        """The words of a left factor that every iteration of a loop multiplies, for this one to use."""
        return list(words)

    @abstractmethod
    def open_products(self, emit: Emitter, words: Sequence[Value]) -> None:
        """Begin a batch of products, which will read these registers."""

    @abstractmethod
    def multiply(self, emit: Emitter, product: Product, sums: Sequence[Value] | None) -> list[Value]:
        """Start to add a product to the thread's 32-bit `sums`, or to zeros."""

    @abstractmethod
    def close_products(self, emit: Emitter) -> None: ...

    @abstractmethod
    def wait_for_products(self, emit: Emitter, pending: int) -> None:
        """Wait until at most this many batches are running."""

    @abstractmethod
    def finished(self, emit: Emitter, sums: Sequence[Value]) -> list[Value]:
        """`sums`, as values that no code can read before this point."""


class MeshLowering(ABC):
    """A target's instructions between programs. All threads of a scope call each together.

    Barriers order shared and global memory. Only `meet_cluster` also waits for the scope's own threads.
    """

    @abstractmethod
    def check_launch(self, emit: Emitter, cluster: int, grid: bool) -> None:
        """Stop the kernel unless its cluster has this size and, with `grid`, all programs run at once."""

    @abstractmethod
    def rank(self, emit: Emitter) -> Value:
        """The program's `i32` place in its cluster."""

    @abstractmethod
    def in_peer(self, emit: Emitter, address: Value, rank: Value) -> Value:
        """The same place in a peer's shared memory. All addresses move by one distance."""

    @abstractmethod
    def accesses(self, remote: bool) -> Lowering:
        """What accesses a buffer that peers reach. If `remote`, at addresses of theirs or of its own."""

    @abstractmethod
    def meet_cluster(self, emit: Emitter, reason: str | None) -> None:
        """Wait for every thread of the cluster. `reason` is "entry" or "exit" if the compiler added it."""

    def meet_locally(self, emit: Emitter) -> None:
        """A `meet_cluster` that needs to release only each program's accesses to its own shared memory."""
        self.meet_cluster(emit, None)

    @abstractmethod
    def initialise(self, emit: Emitter, cell: Value, arrivals: int, mask: Value) -> None:
        """Set up 8 bytes for `meet_members`. A `meet_cluster` follows."""

    @abstractmethod
    def meet_members(self, emit: Emitter, cell: Value, leader: Value, peer: Value, tells: Value) -> None:
        """In one warp: the `leader` arrives at `cell`, and waits for the end of that phase.

        In between, each lane whose `tells` is set arrives at `peer`, the same cell in another program.
        """

    @abstractmethod
    def meet_grid(self, emit: Emitter, arrivals: Value, is_first: Value) -> None:
        """In one thread: wait until this many have called it, of which one `is_first`."""

    @abstractmethod
    def order_descriptors(self, emit: Emitter, before: bool) -> None:
        """Extend a barrier to the copies of tensor descriptors, `before` it or after."""


class VoteLowering(ABC):
    """A target's instructions by which the lanes of a warp compare values. All call each together.

    A set of lanes is an integer with a bit for each lane of the warp.
    """

    @abstractmethod
    def ballot(self, emit: Emitter, vote: Value) -> Value:
        """The lanes whose `i1` is set."""

    def match(self, emit: Emitter, value: Value, bits: int) -> Value:
        """The lanes whose `i32` agrees with this lane's in its lowest `bits`, of which there are 1 to 31."""
        agree = []
        for bit in range(bits):
            masked = emit.op("arith.andi", [value, emit.constant(1 << bit)], "i32")
            is_set = emit.op("arith.cmpi", [masked, emit.constant(0)], "i1", "predicate = 1 : i64")
            lanes = emit.type_of(votes := self.ballot(emit, is_set))
            others = emit.op("arith.xori", [votes, emit.constant(-1, lanes)], lanes)
            agree.append(emit.op("arith.select", [is_set, votes, others], lanes))
        return reduce(lambda left, right: emit.op("arith.andi", [left, right], lanes), agree)


class ReductionLowering(ABC):
    """A target's instruction that combines a value from every lane of a warp. All call it together."""

    @abstractmethod
    def reduce(self, emit: Emitter, kind: str, value: Value) -> Value:
        """Give all the `i32` result of `arith`'s `addi`, `maxsi`, `minsi`, `maxui` or `minui`."""


class Lowering(ABC):
    """A target's instructions. A `mask` is an `i1`, or `None` for a thread that always takes part."""

    tensor_memory: TensorMemoryLowering | None = None
    signals: SignalLowering | None = None
    engines: EngineLowering | None = None
    meshes: MeshLowering | None = None
    #: Without them, `tle.rank` takes a method that needs only atomics.
    votes: VoteLowering | None = None
    #: Without it, a warp's reduction takes shuffles.
    reductions: ReductionLowering | None = None

    @abstractmethod
    def thread_id(self, emit: Emitter) -> Value:
        """The thread's `i32` index in its program."""

    @abstractmethod
    def load(
        self, emit: Emitter, address: Value, mask: Value | None, other: Sequence[Value], volatile: bool
    ) -> list[Value]:
        """Read as many adjacent elements as `other` has, which is the result when masked off.

        Their total size is a power of two within `Limits.vector_bytes`, and divides the address.
        """

    @abstractmethod
    def store(
        self, emit: Emitter, address: Value, mask: Value | None, values: Sequence[Value], volatile: bool
    ) -> None:
        """Write adjacent elements, sized and aligned as for `load`."""

    @abstractmethod
    def atomic(
        self, emit: Emitter, atomic: Atomic, address: Value, mask: Value | None, operands: Sequence[Value]
    ) -> Value | None:
        """Update one element and, if `atomic.returns`, give its old value (0 when masked off).

        `operands` is the value or, for `cas`, the expected value and then the new one.
        """

    @abstractmethod
    def shuffle(self, emit: Emitter, value: Value, lane: Value) -> Value:
        """The `value` of another lane of the warp."""

    @abstractmethod
    def scan(self, emit: Emitter, value: Value, spacing: int, count: int, reverse: bool) -> Value:
        """Add to `value` those of the lanes `spacing`, `2 * spacing`, ... below, or above if `reverse`.

        The warp is cut into segments of `spacing * count` lanes, and no sum leaves its segment. Both
        numbers are powers of two. The type is `i32`, `i64`, `f16`, `f32` or `f64`.
        """

    def announce_arena(self, emit: Emitter, address: Value) -> Value:
        """Mark, for tools that read the final code, where TLE's shared memory starts, and return that."""
        return address


class Backend(ABC):
    """A vendor's support for one target. Importing it should be quick: every compile asks for it."""

    #: The `INTERFACE` that the wheel needs, as a literal.
    interface: ClassVar[int] = 1
    #: Where the vendor's users get a Triton that TLE supports.
    host_release: ClassVar[str] = ""

    def __init__(self, target: Target) -> None:
        self.target = target

    @classmethod
    @abstractmethod
    def supports(cls, target: Target) -> bool: ...

    @property
    @abstractmethod
    def limits(self) -> Limits: ...

    @property
    @abstractmethod
    def device_library(self) -> Path:
        """Where the wheel's `device.ll` is, for any target. It defines what `Emitter.call` names."""

    @property
    @abstractmethod
    def lowering(self) -> Lowering: ...

    @property
    def passes(self) -> Mapping[str, Callable[[Module], None]]:
        """Rewrites of the `triton_tle.ir.Module`, by name. They run once its `tle` ops are raised."""
        return {}

    @property
    def effects(self) -> Mapping[str, Effect]:
        """What the ops of the vendor's own dialects do, by name. An op that is left out may do anything."""
        return {}

    def mend(self, module: Module) -> None:  # noqa: B027
        """Correct what Triton's passes got wrong in a kernel with TLE. Layouts are final."""

    def overlap(self, module: Module, tiles: Sequence[StagedBuffer]) -> None:  # noqa: B027
        """Make the copies and dots of these staged buffers asynchronous. Layouts are final."""

    def adapt(self, stages: dict[str, Stage], options: Any) -> None:  # noqa: B027
        """Wrap Triton's stages, for every kernel. One that uses TLE has `tle_buffers` after `ttgir`."""

    def keep_cache(self, function: int) -> None:  # noqa: B027
        """Give a loaded kernel the first-level cache that its shared memory leaves, if the two share bytes.

        This is asked for kernels that call `tle.select` or its kin. `function` is the driver's handle.
        """

    def refusal(self, options: Any) -> str | None:
        """Why a kernel with TLE cannot be compiled with these options of Triton's, if it cannot."""
        return None

    def unpipelined(self, options: Any) -> Mapping[str, object]:
        """The options that turn Triton's pipeliner off, if it ignores a loop's own `tt.num_stages`.

        They are set for a kernel that has a `tle` op in a loop.
        """
        return {}

    @classmethod
    def why_not(cls, target: Target) -> str | None:
        """For a GPU of this vendor's that it does not support, the reason."""
        return None

    @classmethod
    def tools(cls) -> Sequence[Tool]:
        """For `tle doctor`."""
        return ()

    @classmethod
    def offline_host(cls) -> type | None:
        """A `triton_tle.offline.Host`, to compile for the targets that the installed Triton lacks."""
        return None
