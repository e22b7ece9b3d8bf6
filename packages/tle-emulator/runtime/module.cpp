// The runtime as Python sees it; `_runtime.pyi` describes it.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unordered_map.h>
#include <nanobind/stl/vector.h>

#include "machine.h"

namespace nb = nanobind;
using namespace emu;

static nb::tuple run(const Kernel &kernel, std::array<uint32_t, 3> grid, nb::bytes arguments,
                     std::vector<Range> regions, bool sanitize, double timeout,
                     std::function<std::optional<Range>(uint64_t)> locate, nb::callable print) {
  auto poll = [&](const std::string &output) {
    if (!output.empty())
      print(nb::bytes(output.data(), output.size()));
    if (PyErr_CheckSignals())
      throw nb::python_error();
  };
  Launch launch{kernel, grid, arguments.c_str(), std::move(regions), sanitize, timeout, locate, poll};
  std::optional<Fault> fault;
  try {
    launch.run();
  } catch (Fault &thrown) {
    fault = std::move(thrown);
    poll(launch.output);
  }
  nb::list counts;
  for (size_t site = 0; site < launch.counts.size(); ++site)
    if (auto [requests, conflicts, barriers] = launch.counts[site]; requests || barriers)
      counts.append(nb::make_tuple(site, requests, conflicts, barriers));
  return nb::make_tuple(fault, counts, launch.steps);
}

NB_MODULE(_runtime, module) {
  // Triton's caches keep kernels alive until the interpreter has gone.
  nb::set_leak_warnings(false);
  module.attr("SHARED_BASE") = kSharedBase;
  module.attr("TAG_SHIFT") = kTagShift;
  module.attr("MAX_THREADS") = kMaxThreads;
  module.attr("NONE") = kNone;

  nb::class_<Phase>(module, "Phase")
      .def_ro("offset", &Phase::offset)
      .def_ro("completions", &Phase::completions)
      .def_ro("needed", &Phase::needed)
      .def_ro("arrived", &Phase::arrived)
      .def_ro("promised_bytes", &Phase::promised_bytes)
      .def_ro("landed_bytes", &Phase::landed_bytes);

  nb::class_<Wait>(module, "Wait")
      .def_ro("program", &Wait::program)
      .def_ro("meets", &Wait::meets)
      .def_ro("thread", &Wait::thread)
      .def_ro("site", &Wait::site)
      .def_ro("phase", &Wait::phase)
      .def_ro("barrier", &Wait::barrier)
      .def_ro("needed_threads", &Wait::needed_threads)
      .def_ro("arrived_threads", &Wait::arrived_threads);

  nb::class_<Event>(module, "Event")
      .def_prop_ro("deed", [](const Event &event) { return uint32_t(event.deed); })
      .def_ro("site", &Event::site)
      .def_ro("offset", &Event::offset)
      .def_ro("completions", &Event::completions);

  nb::class_<Fault>(module, "Fault")
      .def_prop_ro("kind", [](const Fault &fault) { return fault.kind; })
      .def_prop_ro("use", [](const Fault &fault) { return uint32_t(fault.use); })
      .def_prop_ro("other_use", [](const Fault &fault) { return uint32_t(fault.other_use); })
      .def_prop_ro("text", [](const Fault &fault) { return nb::bytes(fault.text.data(), fault.text.size()); })
      .def_ro("site", &Fault::site)
      .def_ro("thread", &Fault::thread)
      .def_ro("address", &Fault::address)
      .def_ro("size", &Fault::size)
      .def_ro("other_site", &Fault::other_site)
      .def_ro("other_thread", &Fault::other_thread)
      .def_ro("other_address", &Fault::other_address)
      .def_ro("other_is_copy", &Fault::other_is_copy)
      .def_ro("events", &Fault::events)
      .def_ro("other_events", &Fault::other_events)
      .def_ro("origins", &Fault::origins)
      .def_ro("phase", &Fault::phase)
      .def_ro("waits", &Fault::waits)
      .def_ro("program", &Fault::program)
      .def_ro("owner", &Fault::owner)
      .def_ro("other_program", &Fault::other_program)
      .def_ro("started", &Fault::started)
      .def_ro("grid", &Fault::grid)
      .def_ro("arena", &Fault::arena);

  nb::class_<Kernel>(module, "Kernel")
      .def("__init__",
           [](Kernel *self, uintptr_t entry, uint32_t lanes, uint32_t warps, uint32_t shared_bytes,
              uint32_t arena_bytes, uint32_t stack_bytes,
              std::vector<std::tuple<std::vector<std::vector<Range>>, bool, uint32_t>> sites) {
             auto function = reinterpret_cast<void (*)(const void *)>(entry);
             new (self) Kernel{function, lanes, warps, shared_bytes, arena_bytes, stack_bytes, {}};
             for (auto &[choices, certain, family] : sites)
               self->sites.push_back({std::move(choices), certain, family});
           })
      .def("watch", [](Kernel &self, uint32_t site, uint32_t poll) { self.sites.at(site).poll = Poll(poll); })
      .def("exempt_from_fence", [](Kernel &self, uint32_t site) { self.sites.at(site).needs_fence = false; })
      .def("narrow", [](Kernel &self, uint32_t site) { self.sites.at(site).narrow = true; })
      .def("meet", [](Kernel &self, uint32_t site, uint32_t kind) { self.sites.at(site).meeting = Meeting(kind); })
      .def("acquire_at", [](Kernel &self, uint32_t site) { self.sites.at(site).acquires = true; })
      .def("release_at", [](Kernel &self, uint32_t site) { self.sites.at(site).releases = true; })
      .def("allow_unwritten", [](Kernel &self, uint32_t site) { self.sites.at(site).needs_value = false; })
      .def_rw("has_mesh", &Kernel::has_mesh)
      .def_rw("has_fence", &Kernel::has_fence)
      .def_rw("companions", &Kernel::companions)
      .def_rw("cluster_size", &Kernel::cluster_size)
      .def_rw("cooperative", &Kernel::cooperative)
      .def_rw("mesh_cells", &Kernel::mesh_cells)
      .def_rw("signals", &Kernel::signals)
      .def_rw("named_barriers", &Kernel::named_barriers)
      .def_rw("partitions", &Kernel::partitions)
      .def("run", run);
}
