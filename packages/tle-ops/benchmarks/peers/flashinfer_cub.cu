// FlashInfer's third top-k: the batched one of the CUB that it ships, which gives long rows to clusters.
#define CUB_DISABLE_TOPK_UNSUPPORTED_ARCH_ASSERT
#include <cub/device/device_batched_topk.cuh>
#include <cuda/argument>
#include <cuda/iterator>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

namespace execution = cuda::execution;

template <int64_t LONGEST>
int bounded(void* workspace, size_t* bytes, const PEER_VALUE* x, PEER_VALUE* values, int* indices, int64_t rows,
            int64_t length, int64_t k) {
  auto rows_of = [](auto* start, int64_t pitch) {
    return cuda::make_strided_iterator(cuda::make_counting_iterator(start), pitch);
  };
  auto size = [](int64_t count) { return cuda::args::immediate{count, cuda::args::bounds<int64_t{1}, LONGEST>()}; };
  cuda::std::execution::env any_order{execution::require(
      execution::determinism::not_guaranteed, execution::tie_break::unspecified,
      execution::output_ordering::unsorted)};
  return cub::DeviceBatchedTopK::MaxPairs(
      workspace, *bytes, rows_of(x, length), rows_of(values, k),
      cuda::make_constant_iterator(cuda::make_counting_iterator(0)), rows_of(indices, k), size(length), size(k),
      cuda::args::immediate{rows}, any_order);
}

// Without a workspace, it reports the bytes that it needs.
extern "C" int topk(void* workspace, size_t* bytes, const PEER_VALUE* x, PEER_VALUE* values, int* indices, int rows,
                    int length, int k) {
  if (length > 1 << 21) return cudaErrorNotSupported;
  return (length <= 8192 ? bounded<8192> : bounded<1 << 21>)(workspace, bytes, x, values, indices, rows, length, k);
}
