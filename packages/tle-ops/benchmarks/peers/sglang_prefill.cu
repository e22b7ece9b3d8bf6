// SGLang's second top-k in its form for prefill, a block for each row. Only this form is also built for bfloat16.
#if PEER_BFLOAT16
#define SGL_TOPK_SCORE_BF16
#endif
#include <deepseek_v4/topk_v2.cuh>

#include "tensor.cuh"

extern "C" int topk(sglang::score_t* x, int* lengths, int* offsets, int* indices, int rows, int length, int k) {
  return status_of([&] {
    sglang::TopKKernel<true>::transform_ragged(Tensor(x, rows, length).view(), Tensor(lengths, rows).view(),
                                               std::nullopt, Tensor(offsets, rows).view(),
                                               Tensor(indices, rows, k).view());
  });
}
