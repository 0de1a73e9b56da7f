// argv[1] doubles x. No two calls overlap, so every thread sees the last write.
#include <thread>

#include "check.h"
#include "pd_inference_api.h"

int main(int argc, char** argv) {
  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModelDir(config, argv[1]);
  PD_Predictor* predictor = PD_PredictorCreate(config);
  PD_Tensor *input = PD_PredictorGetInputHandle(predictor, "x"), *output = PD_PredictorGetOutputHandle(predictor, "y");
  int32_t shape[] = {1, 3};
  auto feed = [&](float value) {
    float x[] = {value, 0, 0};
    PD_TensorCopyFromCpuFloat(input, x);
    CHECK(!PDRT_GetLastError());
  };
  auto run = [&] { CHECK(PD_PredictorRun(predictor)); };
  auto expect = [&](float value) {
    float y[3];
    PD_TensorCopyToCpuFloat(output, y);
    CHECK(!PDRT_GetLastError() && y[0] == value);
  };

  PD_TensorReshape(input, 2, shape);
  feed(99), run();
  std::thread([&] { feed(1), run(); }).join();
  expect(2);

  feed(2);
  std::thread([&] { feed(3), run(), expect(6); }).join();
  run(), expect(6);

  float* x = PD_TensorMutableDataFloat(input, PD_PLACE_CPU);
  std::thread([&] { feed(4), run(); }).join();
  CHECK(x == PD_TensorMutableDataFloat(input, PD_PLACE_CPU) && x[0] == 4);
  x[0] = 5;
  std::thread(run).join();
  std::thread(expect, 10).join();

  PD_TensorDestroy(input);
  PD_TensorDestroy(output);
  PD_PredictorDestroy(predictor);
  PD_ConfigDestroy(config);
  return 0;
}
