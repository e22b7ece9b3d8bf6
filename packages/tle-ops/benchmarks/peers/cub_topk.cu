// CUB's top-k: of one row of any length, or of many rows that each fit a block.
#include <cub/device/device_batched_topk.cuh>
#include <cub/device/device_topk.cuh>
#include <cuda/iterator>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace execution = cuda::execution;

// PEER_LENGTH and PEER_K are given on the command line, because the batched kernel is tuned by constant sizes.
extern "C" int topk(void* workspace, size_t* bytes, const PEER_VALUE* x, PEER_VALUE* values, int* indices, int rows) {
#if PEER_BATCHED
  auto rows_of = [](auto* start, int pitch) {
    return cuda::make_strided_iterator(cuda::make_counting_iterator(start), pitch);
  };
  cuda::std::execution::env any_order{execution::require(
      execution::determinism::not_guaranteed, execution::tie_break::unspecified,
      execution::output_ordering::unsorted)};
  return cub::DeviceBatchedTopK::MaxPairs(
      workspace, *bytes, rows_of(x, PEER_LENGTH), rows_of(values, PEER_K),
      cuda::make_constant_iterator(cuda::make_counting_iterator(0)), rows_of(indices, PEER_K),
      cuda::args::constant<PEER_LENGTH>{}, cuda::args::constant<PEER_K>{}, rows, any_order);
#else
  cuda::std::execution::env any_order{
      execution::require(execution::determinism::not_guaranteed, execution::output_ordering::unsorted)};
  return cub::DeviceTopK::MaxPairs(
      workspace, *bytes, x, values, cuda::make_counting_iterator(0), indices, PEER_LENGTH, PEER_K, any_order);
#endif
}
