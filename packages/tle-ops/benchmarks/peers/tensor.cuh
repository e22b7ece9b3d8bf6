// SGLang's launchers take DLPack tensors.
#include <tvm/ffi/container/tensor.h>

// A contiguous vector or matrix of 32-bit elements on the current GPU.
class Tensor {
 public:
  Tensor(int* data, int64_t length) : Tensor(data, kDLInt, 1, length, 1) {}
  Tensor(int* data, int64_t rows, int64_t columns) : Tensor(data, kDLInt, 2, rows, columns) {}
  Tensor(float* data, int64_t rows, int64_t columns) : Tensor(data, kDLFloat, 2, rows, columns) {}

  tvm::ffi::TensorView view() const { return &tensor_; }

 private:
  Tensor(void* data, uint8_t code, int rank, int64_t rows, int64_t columns)
      : shape_{rows, columns}, strides_{columns, 1}, tensor_{data, {kDLCUDA}, rank, {code, 32, 1}, shape_, strides_} {
    cudaGetDevice(&tensor_.device.device_id);
  }

  int64_t shape_[2], strides_[2];
  DLTensor tensor_;
};
