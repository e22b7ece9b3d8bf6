// The router that SGLang's moe_fused_gate picks for 128 to 512 experts: a warp for each token.
#include <moe/route_warp.cuh>

#include "tensor.cuh"

using namespace sglang::moe::route_warp;

template <int EXPERTS, int GROUPS, int TOP_GROUPS, Scoring SCORING>
int route(float* logits, float* bias, float* weights, int* ids, int tokens, float scale) {
  constexpr auto none = std::nullopt;
  constexpr int K = 8;
  constexpr bool BIASED = SCORING == Scoring::SIGMOID;
  const Tensor biases(bias, EXPERTS);
  tvm::ffi::Optional<tvm::ffi::TensorView> given;
  if (BIASED) given = biases.view();
  return status_of([&] {
    RouteWarpKernel<EXPERTS, K, GROUPS, TOP_GROUPS, SCORING, float, float, BIASED, true, false, false>::run(
        Tensor(logits, tokens, EXPERTS).view(), given, Tensor(weights, tokens, K).view(), Tensor(ids, tokens, K).view(),
        none, none, 0, scale, 0, true, true, 1, none, none, none, 0, none);
  });
}

// A function's name spells the scoring, the experts, the groups, the top groups and k.
extern "C" int sigmoid_256_8_4_8(float* logits, float* bias, float* weights, int* ids, int tokens, float scale) {
  return route<256, 8, 4, Scoring::SIGMOID>(logits, bias, weights, ids, tokens, scale);
}

extern "C" int softmax_128_1_1_8(float* logits, float* bias, float* weights, int* ids, int tokens, float scale) {
  return route<128, 1, 1, Scoring::SOFTMAX>(logits, bias, weights, ids, tokens, scale);
}
