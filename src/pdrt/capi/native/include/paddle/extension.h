// The part of paddle::Tensor that hooks and Predictor::Run(inputs, &outputs) need. It has no ops, custom or other.
#pragma once

#include <mutex>  // as Paddle's does

#include "../paddle_inference_api.h"

namespace paddle {

using DataType = paddle_infer::DataType;

struct Place {
  paddle_infer::PlaceType type;
  int device_id;

  bool operator==(const Place& other) const { return type == other.type && device_id == other.device_id; }
  bool operator!=(const Place& other) const { return !(*this == other); }
};
struct CPUPlace : Place {
  CPUPlace() : Place{paddle_infer::PlaceType::kCPU, 0} {}
};
struct GPUPlace : Place {
  explicit GPUPlace(int number = 0) : Place{paddle_infer::PlaceType::kGPU, number} {}
};

// Its memory is on the host, whatever place was asked for. Copies share it, except those from `copy_to`.
class Tensor {
 public:
  Tensor() : Tensor({0}, DataType::FLOAT32) {}
  // Not in Paddle. It holds zeros.
  Tensor(std::vector<int64_t> shape, DataType dtype, std::string name = "");

  const std::string& name() const { return name_; }
  void set_name(const std::string& name) { name_ = name; }
  std::vector<int64_t> shape() const { return shape_; }
  int64_t numel() const {
    return std::accumulate(shape_.begin(), shape_.end(), int64_t(1), std::multiplies<int64_t>());
  }
  DataType dtype() const { return dtype_; }
  Place place() const { return CPUPlace(); }
  Tensor copy_to(const Place& place, bool blocking) const;

  void* data() const { return bytes_->data(); }
  template <typename T>
  T* data() const {
    require(pdrt::TypeOf<T>::value);
    return static_cast<T*>(data());
  }

 private:
  void require(DataType dtype) const;
  std::vector<int64_t> shape_;
  DataType dtype_;
  std::string name_;
  std::shared_ptr<std::vector<char>> bytes_;
};

Tensor full(const std::vector<int64_t>& shape, double value, DataType dtype = DataType::FLOAT32,
            const Place& place = CPUPlace());

}  // namespace paddle
