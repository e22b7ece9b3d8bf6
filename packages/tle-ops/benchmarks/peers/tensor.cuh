// SGLang's launchers take DLPack tensors, and throw what they refuse.
#include <cstdio>
#include <cuda_bf16.h>
#include <exception>
#include <tvm/ffi/container/tensor.h>

// A contiguous vector or matrix on the current GPU.
class Tensor {
 public:
  template <typename T>
  Tensor(T* data, int64_t length) : Tensor(data, type_of(data), 1, length, 1) {}
  template <typename T>
  Tensor(T* data, int64_t rows, int64_t columns) : Tensor(data, type_of(data), 2, rows, columns) {}

  tvm::ffi::TensorView view() const { return &tensor_; }

 private:
  static DLDataType type_of(int*) { return {kDLInt, 32, 1}; }
  static DLDataType type_of(float*) { return {kDLFloat, 32, 1}; }
  static DLDataType type_of(nv_bfloat16*) { return {kDLBfloat, 16, 1}; }

  Tensor(void* data, DLDataType type, int rank, int64_t rows, int64_t columns)
      : shape_{rows, columns},
        strides_{columns, 1},
        tensor_{data, {kDLCUDA, 0}, rank, type, shape_, strides_, 0} {
    cudaGetDevice(&tensor_.device.device_id);
  }

  int64_t shape_[2], strides_[2];
  DLTensor tensor_;
};

// An exception that reached Python would end the process, so it becomes an error code.
template <typename Launch>
int status_of(Launch launch) {
  try {
    launch();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    const int code = cudaGetLastError();
    return code ? code : cudaErrorInvalidValue;
  }
  return cudaGetLastError();
}
