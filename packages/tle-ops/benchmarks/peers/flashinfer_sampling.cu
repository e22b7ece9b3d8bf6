// FlashInfer's softmax, and its samplers by rejection. A fixed seed makes every call do the same work.
#include <flashinfer/sampling.cuh>

using namespace flashinfer::sampling;

constexpr uint64_t SEED = 1;

extern "C" int softmax(void* workspace, int bytes, float* logits, float* probabilities, int rows, int length) {
  return OnlineSoftmax<float>(logits, probabilities, rows, length, nullptr, 1, workspace, bytes, true);
}

extern "C" int top_p(float* probabilities, int* tokens, bool* valid, int rows, int length, float p, int deterministic) {
  return TopPSamplingFromProb<float, int>(probabilities, tokens, valid, nullptr, nullptr, rows, p, length, deterministic,
                                          nullptr, SEED, nullptr, 0);
}

extern "C" int joint(float* probabilities, int* tokens, bool* valid, int rows, int length, int k, float p,
                     int deterministic) {
  return TopKTopPSamplingFromProb<float, int>(probabilities, nullptr, nullptr, tokens, valid, nullptr, rows, k, p, length,
                                              deterministic, nullptr, SEED, nullptr, 0);
}

// As its Python calls it before a top-p: deterministic, and sorted by the same call.
extern "C" int sorted_topk(RadixRowState* workspace, float* x, float* values, int* indices, int rows, int length, int k) {
  return TopKDispatch<float, int>(x, indices, values, rows, k, length, workspace, true, true);
}
