// FlashInfer's top-k. Its header needs these two first.
#include <cub/cub.cuh>
#include <flashinfer/math.cuh>

#include <flashinfer/topk.cuh>

using namespace flashinfer::sampling;

extern "C" int topk(RadixRowState* workspace, PEER_VALUE* x, PEER_VALUE* values, int* indices, int rows, int length, int k) {
  return TopKDispatch<PEER_VALUE, int>(x, indices, values, rows, k, length, workspace);
}
