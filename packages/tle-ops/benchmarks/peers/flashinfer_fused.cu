// FlashInfer's fused top-k and top-p sampler for Hopper, from probabilities. `build.py` cuts one kernel out of
// the generated source, and defines KERNEL, CLUSTER, BLOCK and SHARED_BYTES from the manifest.
#include <fused_sampler.cuh>

// `values`, `indices` and `counts` are its workspace: 1024, 1024 and 1 for each row.
extern "C" int sample(float* probabilities, float* values, int* indices, int* counts, int* tokens, int rows, int length,
                      int k, float p) {
  constexpr int SCALAR = 1, SEED = 1, ONE_LAUNCH = 1;
  static const auto error = cudaFuncSetAttribute(KERNEL, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES);
  if (error) return error;
  KERNEL<<<rows * CLUSTER, BLOCK, SHARED_BYTES>>>(probabilities, counts, values, indices, counts, length, k, SCALAR,
                                                  probabilities, tokens, values, p, SCALAR, SEED, 0, 0, 0, 0,
                                                  ONE_LAUNCH);
  return cudaGetLastError();
}
