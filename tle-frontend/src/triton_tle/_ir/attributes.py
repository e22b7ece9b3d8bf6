"""The names of attributes: those that the language leaves for the passes, and some of Triton's."""

#: Set on a module that holds markers. No other module is ever read or changed.
MODULE_ATTRIBUTE = "tle.markers"
#: Set on each marker: its op's properties, as JSON.
PROPERTIES_ATTRIBUTE = "tle.properties"
#: Set on an integer op whose result is from 0 to this number wherever it matters.
MOST_ATTRIBUTE = "tle.most"
#: Set on a module that has partitions, barriers, pipes or asynchronous dots.
CONCURRENT_ATTRIBUTE = "tle.concurrent"
#: Set on each function that a worker runs: its warps. The worker's own function also has its number, from 1.
WARPS_ATTRIBUTE, WORKER_ATTRIBUTE = "tle.warps", "tle.worker"
#: Set on an access through a pipe's slot, until it is raised: the `id` of the slot's `tle.held`.
HELD_ATTRIBUTE = "tle.held"

#: Triton's attributes for `tl.max_contiguous`, `tl.max_constancy` and `tl.multiple_of`.
CONTIGUITY, CONSTANCY, DIVISIBILITY = AXIS_HINTS = ("tt.contiguity", "tt.constancy", "tt.divisibility")
#: Triton's requests on a loop.
NUM_STAGES, FLATTEN, WARP_SPECIALIZE = LOOP_REQUESTS = ("tt.num_stages", "tt.flatten", "tt.warp_specialize")
#: Where Triton's allocator puts the scratch memory of an op or a function.
ALLOCATION_OFFSET = "allocation.offset"
LOOP_ANNOTATION = "llvm.loop_annotation"
