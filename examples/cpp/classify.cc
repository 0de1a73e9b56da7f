// Runs a model with one float32 input on zeros of the given shape, and prints its highest score.
// CMakeLists.txt says how to build it.
#include <algorithm>
#include <cstdio>
#include <exception>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

#include "paddle_inference_api.h"

static size_t count_of(const std::vector<int>& shape) {
  return std::accumulate(shape.begin(), shape.end(), size_t(1), std::multiplies<size_t>());
}

static std::vector<float> scores_of(const std::string& model, const std::vector<int>& shape) {
  auto predictor = paddle_infer::CreatePredictor(paddle_infer::Config(model));

  auto input = predictor->GetInputHandle(predictor->GetInputNames().at(0));
  input->Reshape(shape);
  std::vector<float> pixels(count_of(shape));  // A real program puts its picture here.
  input->CopyFromCpu(pixels.data());
  predictor->Run();

  auto output = predictor->GetOutputHandle(predictor->GetOutputNames().at(0));
  std::vector<float> scores(count_of(output->shape()));
  output->CopyToCpu(scores.data());
  return scores;
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: %s MODEL_FOLDER SIZE...\n", argv[0]);
    return 2;
  }
  try {
    std::vector<int> shape;
    for (int at = 2; at < argc; at++) shape.push_back(std::stoi(argv[at]));
    std::vector<float> scores = scores_of(argv[1], shape);
    size_t best = std::max_element(scores.begin(), scores.end()) - scores.begin();
    printf("class %zu of %zu: %.3f\n", best, scores.size(), scores.at(best));
  } catch (const std::exception& error) {
    fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
