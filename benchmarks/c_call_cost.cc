// The C side of c_call_cost.py, or with -DCPP its C++ side. Arguments: MODEL THREADS CALLS SIZE...
// For each line read, prints a turn's median ms.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <numeric>
#include <vector>

using Floats = std::vector<float>;
using Call = std::function<void(std::vector<int32_t>& shape, const Floats& pixels, Floats& scores)>;

static size_t count_of(const int32_t* sizes, size_t rank) {
  return std::accumulate(sizes, sizes + rank, size_t(1), std::multiplies<size_t>());
}

#ifdef CPP
#include "paddle_inference_api.h"

static Call load(const char* model, int threads) {
  paddle_infer::Config config(model);
  config.SetCpuMathLibraryNumThreads(threads);
  auto predictor = paddle_infer::CreatePredictor(config);
  std::shared_ptr<paddle_infer::Tensor> input = predictor->GetInputHandle(predictor->GetInputNames()[0]);
  std::shared_ptr<paddle_infer::Tensor> output = predictor->GetOutputHandle(predictor->GetOutputNames()[0]);
  return [=](std::vector<int32_t>& shape, const Floats& pixels, Floats& scores) {
    input->Reshape(shape);
    input->CopyFromCpu(pixels.data());
    predictor->Run();
    std::vector<int> sizes = output->shape();
    scores.resize(count_of(sizes.data(), sizes.size()));
    output->CopyToCpu(scores.data());
  };
}
#else
#include "pd_inference_api.h"

static Call load(const char* model, int threads) {
  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModelDir(config, model);
  PD_ConfigSetCpuMathLibraryNumThreads(config, threads);
  PD_Predictor* predictor = PD_PredictorCreate(config);
  if (!predictor) exit(1);
  PD_Tensor* input = PD_PredictorGetInputHandle(predictor, PD_PredictorGetInputNames(predictor)->data[0]);
  PD_Tensor* output = PD_PredictorGetOutputHandle(predictor, PD_PredictorGetOutputNames(predictor)->data[0]);
  return [=](std::vector<int32_t>& shape, const Floats& pixels, Floats& scores) {
    PD_TensorReshape(input, shape.size(), shape.data());
    PD_TensorCopyFromCpuFloat(input, pixels.data());
    if (!PD_PredictorRun(predictor)) exit(1);
    PD_OneDimArrayInt32* sizes = PD_TensorGetShape(output);
    scores.resize(count_of(sizes->data, sizes->size));
    PD_OneDimArrayInt32Destroy(sizes);
    PD_TensorCopyToCpuFloat(output, scores.data());
  };
}
#endif

int main(int argc, char** argv) {
  Call call = load(argv[1], atoi(argv[2]));
  std::vector<int32_t> shape;
  for (int at = 4; at < argc; at++) shape.push_back(atoi(argv[at]));
  Floats pixels(count_of(shape.data(), shape.size()), 0.5f), scores;
  std::vector<double> times(atoi(argv[3]));
  while (getchar() != EOF) {
    for (double& time : times) {
      auto start = std::chrono::steady_clock::now();
      call(shape, pixels, scores);
      time = std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
    }
    std::sort(times.begin(), times.end());
    printf("%f\n", times[times.size() / 2]);
    fflush(stdout);
  }
}
