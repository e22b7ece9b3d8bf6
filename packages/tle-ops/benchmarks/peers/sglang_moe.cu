// SGLang's MoE align, set to fill the unused part of both outputs as vLLM's does.
#include <moe/moe_align_kernel.cu>

#include "tensor.cuh"

extern "C" int align(int* ids, int* slots, int* owners, int* padded, int* workspace, int count, int slot_count,
                     int blocks, int experts, int block_size) {
  // It keeps one more bucket, for the id -1.
  sglang::MoeAlignBlockSizeKernel<int, false, false, true>::run(
      Tensor(ids, count).view(), experts + 1, block_size, Tensor(slots, slot_count).view(),
      Tensor(owners, blocks).view(), Tensor(padded, 1).view(), Tensor(workspace, experts + 2).view(), true);
  return cudaGetLastError();
}
