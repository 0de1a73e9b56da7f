// argv[1] is relu(x @ W + b), and W's middle row is (3, 4).
#include "paddle/extension.h"
#include "throws.h"

int main(int, char** argv) {
  auto predictor = paddle_infer::CreatePredictor(paddle_infer::Config(argv[1]));
  std::string order;
  std::map<std::string, paddle::Tensor> seen;
  predictor->RegisterInputHook([&](const std::string& op, const std::string& name, const paddle::Tensor&) {
    if (op == "relu") order += name + ">";
  });
  predictor->RegisterOutputHook([&](const std::string& op, const std::string& name, const paddle::Tensor& tensor) {
    order += op + " ";
    seen[name] = tensor.copy_to(paddle::CPUPlace(), true);
  });

  std::vector<paddle::Tensor> inputs = {paddle::full({1, 3}, 0, paddle::DataType::FLOAT32, paddle::GPUPlace{})};
  std::vector<paddle::Tensor> outputs;
  inputs[0].data<float>()[1] = -2;
  CHECK(predictor->Run(inputs, &outputs) && order == "mul elementwise_add sum>relu ");
  CHECK(seen["product"].shape() == std::vector<int64_t>({1, 2}) && seen["product"].data<float>()[1] == -8);
  CHECK(seen["sum"].data<float>()[0] == -5.5f && seen["sum"].dtype() == paddle::DataType::FLOAT32);

  inputs[0].set_name("x");
  inputs[0].data<float>()[1] = 2;
  CHECK(predictor->Run(inputs, &outputs) && outputs.size() == 1 && outputs[0].name() == "y");
  CHECK(outputs[0].numel() == 2 && outputs[0].data<float>()[0] == 6.5f && outputs[0].place() == paddle::CPUPlace());
  CHECK_THROWS(outputs[0].data<int>(), "cannot be read as");
  CHECK_THROWS(predictor->Run({}, &outputs), "takes 1 inputs");
  CHECK_THROWS(paddle::full({-1, 3}, 0), "size -1");
  inputs[0].set_name("z");
  CHECK_THROWS(predictor->Run(inputs, &outputs), "'z' is not one of");

  predictor->RegisterOutputHook(
      [](const std::string&, const std::string&, const paddle::Tensor&) { throw std::runtime_error("my own"); });
  CHECK_THROWS(predictor->Run(), "my own");
}
