// SGLang's top-k for short rows of bfloat16. It always goes through a page table: here a row is one page.
#include <deepseek_v4/topk_bf16_small.cuh>

#include "tensor.cuh"

extern "C" int topk(nv_bfloat16* x, int* lengths, int* pages, int* indices, int rows, int length, int k) {
  return status_of([&] {
    sglang::TopKBF16Kernel<true>::transform(Tensor(x, rows, length).view(), Tensor(lengths, rows).view(),
                                            Tensor(pages, rows, 1).view(), Tensor(indices, rows, k).view(),
                                            sglang::TopKBF16Config::kMaxSeqLen);
  });
}
