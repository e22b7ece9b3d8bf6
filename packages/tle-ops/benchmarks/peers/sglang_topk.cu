// SGLang's second top-k, which returns only indices.
#include <deepseek_v4/topk_v2.cuh>

#include "tensor.cuh"

using Kernel = sglang::TopKKernel<true>;

extern "C" int plan(int* lengths, int* steps, int rows) {
  Kernel::plan(Tensor(lengths, rows).view(), Tensor(steps, rows + 1, 2).view(), -1);
  return cudaGetLastError();
}

extern "C" int topk(float* x, int* lengths, int* steps, int* indices, int rows, int length, int k) {
  Kernel::transform_paged(Tensor(x, rows, length).view(), Tensor(lengths, rows).view(), std::nullopt,
                          Tensor(indices, rows, k).view(), 1, Tensor(steps, rows + 1, 2).view(), std::nullopt);
  return cudaGetLastError();
}
