// DeepSelect as SGLang ships and tunes it, for unsorted int32 indices without values.
#include <deep_select/entry.cuh>

#include "tensor.cuh"

using sglang::deep_select::TopkCluster;
using sglang::deep_select::TopkNormal;

template <typename T, int MOST, int THREADS, int OCCUPANCY, int STAGES, int THRESHOLD = 4096, int CLUSTER = 1>
using Tuning =
    TopkSelectConfig<T, int, false, false, false, MOST, THREADS, OCCUPANCY, 16 * THREADS, THRESHOLD, STAGES, 512, CLUSTER>;

template <typename Kernel, typename T>
int launch(T* x, int* indices, int rows, int length, int k) {
  constexpr auto none = std::nullopt;
  return status_of([&] {
    Kernel::topk(Tensor(x, rows, length).view(), none, Tensor(indices, rows, k).view(), none, none, none, none, 0, k,
                 int64_t(sizeof(T)) * rows * length, -1, -INFINITY, false);
  });
}

extern "C" int topk_float(float* x, int* indices, int rows, int length, int k) {
  const auto chosen = k <= 512    ? launch<TopkNormal<Tuning<float, 512, 512, 1, 3>>, float>
                      : k <= 1024 ? launch<TopkNormal<Tuning<float, 1024, 512, 1, 3>>, float>
                                  : launch<TopkNormal<Tuning<float, 4096, 256, 1, 3>>, float>;
  return chosen(x, indices, rows, length, k);
}

using Short = nv_bfloat16;

// Of several tunings, DeepSelect picks one by the number of rows.
extern "C" int topk_nv_bfloat16(Short* x, int* indices, int rows, int length, int k) {
  using Few = TopkNormal<Tuning<Short, 512, 512, 1, 5>, Tuning<Short, 512, 256, 2, 4>, Tuning<Short, 512, 256, 3, 2, 2048>>;
  using More = TopkNormal<Tuning<Short, 1024, 512, 1, 5>, Tuning<Short, 1024, 256, 2, 3>>;
  using Most = TopkNormal<Tuning<Short, 4096, 512, 1, 3>>;
  const auto chosen = k <= 512 ? launch<Few, Short> : k <= 1024 ? launch<More, Short> : launch<Most, Short>;
  return chosen(x, indices, rows, length, k);
}

template <int SIZE>
constexpr auto on_clusters = launch<TopkCluster<Tuning<Short, 1024, 512, 1, 5, 4096, SIZE>>, Short>;

extern "C" int topk_clusters(Short* x, int* indices, int rows, int length, int k, int size) {
  const auto chosen = size == 16  ? on_clusters<16>
                      : size == 8 ? on_clusters<8>
                      : size == 4 ? on_clusters<4>
                      : size == 3 ? on_clusters<3>
                                  : on_clusters<2>;
  return chosen(x, indices, rows, length, k);
}
