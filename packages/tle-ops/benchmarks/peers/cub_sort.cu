// CUB's BlockRadixSort of rows of float keys with int values, one block a row.
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_store.cuh>

constexpr int ITEMS = PEER_LENGTH / PEER_THREADS;
using Sort = cub::BlockRadixSort<float, PEER_THREADS, ITEMS, int, PEER_BITS>;

// The quickest way in and out of a stable sort: vectors in, and the last exchange striped for the stores.
__global__ void __launch_bounds__(PEER_THREADS)
    sort_rows(const float* keys, const int* values, float* sorted_keys, int* sorted_values) {
  extern __shared__ __align__(16) char room[];
  const size_t start = size_t(blockIdx.x) * PEER_LENGTH;
  float own_keys[ITEMS];
  int own_values[ITEMS];
  cub::LoadDirectBlockedVectorized(threadIdx.x, const_cast<float*>(keys) + start, own_keys);
  cub::LoadDirectBlockedVectorized(threadIdx.x, const_cast<int*>(values) + start, own_values);
  Sort(*reinterpret_cast<Sort::TempStorage*>(room)).SortBlockedToStriped(own_keys, own_values);
  cub::StoreDirectStriped<PEER_THREADS>(threadIdx.x, sorted_keys + start, own_keys);
  cub::StoreDirectStriped<PEER_THREADS>(threadIdx.x, sorted_values + start, own_values);
}

extern "C" int sort(const float* keys, const int* values, float* sorted_keys, int* sorted_values, int rows) {
  constexpr int bytes = sizeof(Sort::TempStorage);
  static const auto error = cudaFuncSetAttribute(sort_rows, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  sort_rows<<<rows, PEER_THREADS, bytes>>>(keys, values, sorted_keys, sorted_values);
  return error ? error : cudaGetLastError();
}
