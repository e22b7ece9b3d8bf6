// The query that SGLang sizes its top-k's grids by.
#include <occupancy/cluster_probe.cuh>

#include "tensor.cuh"

extern "C" int clusters(int* count, int size, int occupancy) {
  return status_of([&] { *count = sglang::get_max_active_clusters(size, occupancy); });
}
