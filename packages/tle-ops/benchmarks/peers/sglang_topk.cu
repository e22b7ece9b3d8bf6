// SGLang's second top-k in its form for decoding, which gives a few long rows to clusters. It returns only indices.
#include <deepseek_v4/topk_v2.cuh>

#include "tensor.cuh"

using Kernel = sglang::TopKKernel<true>;

extern "C" int plan(int* lengths, int* steps, int rows) {
  return status_of([&] { Kernel::plan(Tensor(lengths, rows).view(), Tensor(steps, rows + 1, 2).view(), -1); });
}

extern "C" int topk(float* x, int* lengths, int* steps, int* indices, int rows, int length, int k) {
  return status_of([&] {
    Kernel::transform_paged(Tensor(x, rows, length).view(), Tensor(lengths, rows).view(), std::nullopt,
                            Tensor(indices, rows, k).view(), 1, Tensor(steps, rows + 1, 2).view(), std::nullopt);
  });
}
