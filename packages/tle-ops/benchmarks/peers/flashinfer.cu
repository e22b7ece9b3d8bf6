// FlashInfer's own two top-k algorithms. Its header needs these two first.
#include <cub/cub.cuh>
#include <flashinfer/math.cuh>

#include <flashinfer/topk.cuh>

using namespace flashinfer::sampling;

extern "C" int radix(RadixRowState* workspace, PEER_VALUE* x, PEER_VALUE* values, int* indices, int rows, int length, int k) {
  return RadixTopKMultiCTA<PEER_VALUE, int>(x, indices, values, nullptr, rows, k, length, workspace, false);
}

extern "C" int filtered(RadixRowState*, PEER_VALUE* x, PEER_VALUE* values, int* indices, int rows, int length, int k) {
  if (k > FILTERED_TOPK_MAX_K || k >= length || !CanImplementFilteredTopK()) return cudaErrorNotSupported;
  return FilteredTopK<PEER_VALUE, int>(x, indices, values, nullptr, rows, k, length, false, TopKTieBreak::None, 0, false);
}
