// argv[1] is relu(x @ W + b). Two threads run a pool's predictors, and two run clones.
#include <thread>

#include "paddle_inference_api.h"
#include "throws.h"

static void serve(paddle_infer::Predictor* predictor, int number) {
  const std::string missing = "input" + std::to_string(number);
  for (int round = 1; round <= 50; round++) {
    int rows = 1 + round % 3;
    float value = 100 * number + round;
    std::vector<float> x(rows * 3), y(rows * 2);
    for (int row = 0; row < rows; row++) x[row * 3 + 1] = value;
    auto input = predictor->GetInputHandle("x"), output = predictor->GetOutputHandle("y");
    input->Reshape({rows, 3});
    input->CopyFromCpu(x.data());
    CHECK_THROWS(predictor->GetInputHandle(missing), missing);
    CHECK(predictor->Run() && output->shape() == std::vector<int>({rows, 2}));
    output->CopyToCpu(y.data());
    for (int row = 0; row < rows; row++) CHECK(y[row * 2] == 3 * value + 0.5f && y[row * 2 + 1] == 4 * value - 1);
  }
}

// It is made before main, and destroyed after.
static paddle_infer::Config config;

int main(int, char** argv) {
  config.SetModel(argv[1]);
  paddle_infer::services::PredictorPool pool(config, 2);
  CHECK_THROWS(pool.Retrieve(2), "The pool has 2 predictors");
  CHECK_THROWS(paddle_infer::services::PredictorPool(config, 0), "at least one");
  auto original = paddle_infer::CreatePredictor(config);
  std::vector<std::thread> threads;
  for (int number = 0; number < 2; number++) {
    threads.emplace_back(serve, pool.Retrieve(number), number);
    threads.emplace_back([&, number] { serve(original->Clone().get(), 2 + number); });
  }
  for (auto& thread : threads) thread.join();
}
