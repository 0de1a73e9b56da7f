// libpaddle_inference: the conversions that the generated methods use, and the few methods that are built on those.
#include <cstdlib>
#include <mutex>
#include <set>

#include "core.h"
#include "paddle/extension.h"
#include "paddle_inference_api.h"

namespace pdrt {
namespace {

// The layout of PD_OneDimArrayInt32 and its kin.
struct List {
  size_t size;
  const void* data;
};

// A container as a List, for the length of one call.
class Sent {
 public:
  explicit Sent(const std::vector<int>& numbers) : list_{numbers.size(), numbers.data()} {}

  explicit Sent(const std::vector<std::vector<size_t>>& levels) {
    for (const auto& level : levels) rows_.push_back({level.size(), level.data()});
    for (const List& row : rows_) pointers_.push_back(&row);
    list_ = {pointers_.size(), pointers_.data()};
  }

  template <typename Texts>
  explicit Sent(const Texts& texts) {
    for (const std::string& text : texts) pointers_.push_back(text.c_str());
    list_ = {pointers_.size(), pointers_.data()};
  }

  const List* list() const { return &list_; }

 private:
  List list_;
  std::vector<List> rows_;
  std::vector<const void*> pointers_;
};

template <typename Value>
void* unread(const Value&) {
  return nullptr;
}

// Makes a C++ value from what Python gave, and frees that.
template <typename Number>
struct Taken {
  using Given = Number;
  static Number from(Number number) { return number; }
};

template <>
struct Taken<std::string> {
  using Given = char*;
  static std::string from(char* text) { return std::unique_ptr<char, void (*)(void*)>(text, free).get(); }
};

template <typename Element>
struct Taken<std::vector<Element>> {
  using Given = void*;
  static std::vector<Element> from(void* given) {
    const List list = *static_cast<List*>(given);
    auto* first = static_cast<const typename Taken<Element>::Given*>(list.data);
    std::vector<Element> elements(list.size);
    std::transform(first, first + list.size, elements.begin(), Taken<Element>::from);
    free(const_cast<void*>(list.data));
    free(given);
    return elements;
  }
};

// A copy that lasts for the process, even through its exit. Equal values share one.
template <typename Value>
const Value& kept(Value value) {
  static std::mutex lock;
  static auto* values = new std::set<Value>;
  std::lock_guard<std::mutex> held(lock);
  return *values->insert(std::move(value)).first;
}

Handle owned(void* handle) { return Handle(handle, release); }

struct ThrowsOnError {
  ~ThrowsOnError() noexcept(false) {
    if (last_error()) throw std::runtime_error(last_error());
  }
};

template <typename Result, typename... Arguments>
Result call(std::atomic<void*>& address, const char* prototype, Arguments... arguments) {
  ThrowsOnError afterwards;
  return forward<Result>(/*prints_errors=*/false, address, "pdrt.capi.cpp", prototype, arguments...);
}

template <typename... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  std::ostringstream message;
  (void)std::initializer_list<bool>{bool(message << parts)...};
  throw std::runtime_error(message.str());
}

template <typename Element>
void fill(const paddle::Tensor& tensor, double value) {
  std::fill_n(tensor.data<Element>(), tensor.numel(), static_cast<Element>(value));
}

}  // namespace
}  // namespace pdrt

#include "methods.inc"

namespace paddle {

LiteNNAdapterConfig& AnalysisConfig::NNAdapter() {
  static LiteNNAdapterConfig unreached;
  nnadapter();
  return unreached;
}

static LiteNNAdapterConfig& refuse_nnadapter() { return AnalysisConfig().NNAdapter(); }
LiteNNAdapterConfig& LiteNNAdapterConfig::Enable() { return refuse_nnadapter(); }
LiteNNAdapterConfig& LiteNNAdapterConfig::Disable() { return refuse_nnadapter(); }
LiteNNAdapterConfig& LiteNNAdapterConfig::SetDeviceNames(const std::vector<std::string>&) { return refuse_nnadapter(); }
LiteNNAdapterConfig& LiteNNAdapterConfig::SetContextProperties(const std::string&) { return refuse_nnadapter(); }
LiteNNAdapterConfig& LiteNNAdapterConfig::SetModelCacheDir(const std::string&) { return refuse_nnadapter(); }
LiteNNAdapterConfig& LiteNNAdapterConfig::SetSubgraphPartitionConfigPath(const std::string&) {
  return refuse_nnadapter();
}

Tensor::Tensor(std::vector<int64_t> shape, DataType dtype, std::string name)
    : shape_(std::move(shape)), dtype_(dtype), name_(std::move(name)) {
  size_t bytes = paddle_infer::GetNumBytesOfDataType(dtype);
  for (int64_t size : shape_) {
    if (size < 0 || size > INT32_MAX || __builtin_mul_overflow(bytes, size, &bytes)) {
      pdrt::fail("A paddle::Tensor cannot have the size ", size, ". Give the real size of each dimension.");
    }
  }
  bytes_ = std::make_shared<std::vector<char>>(bytes);
}

Tensor Tensor::copy_to(const Place&, bool) const {
  Tensor copy = *this;
  copy.bytes_ = std::make_shared<std::vector<char>>(*bytes_);
  return copy;
}

void Tensor::require(DataType dtype) const {
  if (dtype != dtype_) pdrt::fail("'", name_, "' holds DataType ", dtype_, ", so it cannot be read as ", dtype, ".");
}

Tensor full(const std::vector<int64_t>& shape, double value, DataType dtype, const Place&) {
  Tensor tensor(shape, dtype);
  switch (dtype) {
    case DataType::FLOAT32: pdrt::fill<float>(tensor, value); break;
    case DataType::INT64: pdrt::fill<int64_t>(tensor, value); break;
    case DataType::INT32: pdrt::fill<int32_t>(tensor, value); break;
    case DataType::UINT8: pdrt::fill<uint8_t>(tensor, value); break;
    case DataType::INT8: pdrt::fill<int8_t>(tensor, value); break;
    case DataType::FLOAT16: pdrt::fill<phi::dtype::float16>(tensor, value); break;
    case DataType::BOOL: pdrt::fill<bool>(tensor, value); break;
    case DataType::FLOAT64: pdrt::fill<double>(tensor, value); break;
    default: pdrt::fail("paddle::full cannot make DataType ", dtype, ". Use FLOAT32.");
  }
  return tensor;
}

}  // namespace paddle

namespace paddle_infer {

std::unique_ptr<Tensor> Predictor::GetInputHandle(const std::string& name) const {
  return std::unique_ptr<Tensor>(new Tensor(input(name)));
}

std::unique_ptr<Tensor> Predictor::GetOutputHandle(const std::string& name) const {
  return std::unique_ptr<Tensor>(new Tensor(output(name)));
}

std::unique_ptr<Predictor> Predictor::Clone(void* stream) const {
  return std::unique_ptr<Predictor>(new Predictor(clone(stream)));
}

template <typename Fact>
std::map<std::string, Fact> Predictor::describe(bool inputs, Fact (Tensor::*fact)() const) const {
  std::map<std::string, Fact> facts;
  for (const std::string& name : inputs ? GetInputNames() : GetOutputNames()) {
    facts[name] = (Tensor(inputs ? input(name) : output(name)).*fact)();
  }
  return facts;
}

using Shapes = std::map<std::string, std::vector<int64_t>>;
Shapes Predictor::GetInputTensorShape() const { return describe(true, &Tensor::declared_shape); }
Shapes Predictor::GetOutputTensorShape() const { return describe(false, &Tensor::declared_shape); }
std::map<std::string, DataType> Predictor::GetInputTypes() const { return describe(true, &Tensor::declared_type); }
std::map<std::string, DataType> Predictor::GetOutputTypes() const { return describe(false, &Tensor::declared_type); }

void Predictor::RegisterInputHook(const InputHookFunc& hook) {
  add_hook(hooks_.size(), true);
  hooks_.push_back(hook);
}

void Predictor::RegisterOutputHook(const OutputHookFunc& hook) {
  add_hook(hooks_.size(), false);
  hooks_.push_back(hook);
}

bool Predictor::Run() {
  for (size_t hooked = run(); hooked; hooked--) {
    const OutputHookFunc hook = hooks_[next_hook()];
    const std::vector<std::string> op_and_name = next_op_and_name();
    const paddle::Tensor tensor(next_shape(), next_type(), op_and_name[1]);
    take_next(tensor.data());
    hook(op_and_name[0], op_and_name[1], tensor);
  }
  return true;
}

bool Predictor::Run(const std::vector<paddle::Tensor>& inputs, std::vector<paddle::Tensor>* outputs) {
  std::vector<std::string> names = GetInputNames(), given;
  if (inputs.size() != names.size()) {
    pdrt::fail("The model takes ", names.size(), " inputs, but Run was given ", inputs.size(), ".");
  }
  for (const paddle::Tensor& tensor : inputs) given.push_back(tensor.name());
  if (!std::count(given.begin(), given.end(), "")) names = given;
  for (size_t at = 0; at < inputs.size(); at++) {
    if (std::count(names.begin(), names.end(), names[at]) > 1) pdrt::fail("Run was given '", names[at], "' twice.");
    const std::vector<int64_t> shape = inputs[at].shape();
    Tensor slot(input(names[at]));
    slot.Reshape({shape.begin(), shape.end()});
    slot.copy_from(inputs[at].data(), inputs[at].dtype());
  }
  Run();
  outputs->clear();
  for (const std::string& name : GetOutputNames()) {
    const Tensor slot(output(name));
    const std::vector<int> shape = slot.shape();
    outputs->emplace_back(std::vector<int64_t>(shape.begin(), shape.end()), slot.type(), name);
    slot.copy_to(outputs->back().data(), slot.type());
  }
  return true;
}

services::PredictorPool::PredictorPool(const Config& config, size_t size) {
  if (!size) pdrt::fail("A pool needs at least one predictor, not 0.");
  predictors_.emplace_back(new Predictor(config));
  while (predictors_.size() < size) predictors_.push_back(predictors_[0]->Clone());
}

Predictor* services::PredictorPool::Retrieve(size_t index) {
  if (index >= predictors_.size()) {
    pdrt::fail("The pool has ", predictors_.size(), " predictors, so there is none at ", index, ".");
  }
  return predictors_[index].get();
}

}  // namespace paddle_infer
