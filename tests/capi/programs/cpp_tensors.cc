// argv[1] doubles x into y.
#include "paddle_inference_api.h"
#include "throws.h"

using namespace paddle_infer;
using Floats = std::vector<float>;
using Shape = std::vector<int>;

static Floats read(const Tensor& tensor) {
  Shape shape = tensor.shape();
  Floats values(std::accumulate(shape.begin(), shape.end(), 1, std::multiplies<int>()));
  tensor.CopyToCpu(values.data());
  return values;
}

static void copies_and_lod(Predictor& predictor, Tensor& x, Tensor& y) {
  const std::vector<std::vector<size_t>> lod = {{0, 2}, {0, 1, 2}};
  Floats values = {1, 2, 3, 4, 5, 6};
  x.Reshape({2, 3});
  x.SetLoD(lod);
  x.CopyFromCpu(values.data());
  values[0] = 100;
  CHECK(predictor.Run() && read(y) == Floats({2, 4, 6, 8, 10, 12}));
  CHECK(y.shape() == Shape({2, 3}) && y.lod() == lod && y.type() == FLOAT32 && y.name() == "y");
  x.SetLoD({{0, 5}});
  CHECK_THROWS(predictor.Run(), "LoD of the input 'x'");
  x.SetLoD({});

  x.mutable_data<float>(PlaceType::kCPU)[5] = 7;
  predictor.Run();
  PlaceType place;
  int size;
  CHECK(y.data<float>(&place, &size)[5] == 14 && size == 6 && place == PlaceType::kCPU && y.lod().empty());

  x.Reshape({0, 3});
  x.CopyFromCpu<float>(nullptr);
  CHECK(predictor.Run() && y.shape() == Shape({0, 3}) && read(y).empty());
}

static void failures(Predictor& predictor, Tensor& x, Tensor& y) {
  float values[3] = {};
  double wide[3] = {};
  CHECK_THROWS(CreatePredictor(Config("nowhere")), "nowhere");
  CHECK_THROWS(CreatePredictor(Config()), "names no model");
  CHECK_THROWS(predictor.GetInputHandle("z"), "'z' is not one of ['x']");
  CHECK_THROWS(predictor.Clone()->Run(), "'x' was not fed");
  CHECK_THROWS(y.CopyFromCpu(values), "'y' is an output");
  CHECK_THROWS(y.SetLoD({}), "'y' is an output");
  CHECK_THROWS(x.Reshape({-1, 3}), "not a shape");
  CHECK_THROWS(x.CopyFromCpu(values), "Reshape it first");
  x.Reshape({1, 3});
  CHECK_THROWS(x.CopyFromCpu<float>(nullptr), "is null");
  CHECK_THROWS(x.mutable_data<float>(PlaceType::kGPU), "host memory");
  x.CopyFromCpu(values);
  predictor.Run();
  CHECK_THROWS(y.CopyToCpu(wide), "holds float32");
  CHECK_THROWS(x.CopyFromCpu(wide), "must be float32");
  CHECK_THROWS(predictor.Run(), "'x' was not fed");
  CHECK_THROWS(y.CopyToCpu(values), "no run has succeeded");
}

static void shared_memory(Predictor& predictor, Tensor& x, Tensor& y) {
  Floats in = {1, 2, 3}, out(4, -1), other = {5, 5, 5};
  x.ShareExternalData(in.data(), {1, 3}, PlaceType::kCPU);
  predictor.GetOutputHandle("y")->ShareExternalData(out.data(), {4}, PlaceType::kCPU, DataLayout::kNCHW);
  in[2] = 10;
  CHECK(predictor.Run() && out == Floats({2, 4, 20, -1}) && read(y) == Floats({2, 4, 20}));
  x.CopyFromCpu(other.data());
  CHECK(predictor.Run() && out == Floats({10, 10, 10, -1}) && in == Floats({1, 2, 10}));

  y.ShareExternalData(out.data(), {2}, PlaceType::kCPU);
  CHECK_THROWS(predictor.Run(), "float32[1, 3], but the memory shared with it holds 2");
  CHECK_THROWS(y.ShareExternalData(out.data(), {4}, PlaceType::kGPU), "host memory");
  CHECK(predictor.Run());
  CHECK_THROWS(x.ShareExternalData(in.data(), {3}, PlaceType::kCPU), "must have 2 dimensions");
  CHECK_THROWS(predictor.Run(), "was not fed");
}

int main(int, char** argv) {
  auto predictor = CreatePredictor(Config(argv[1]));
  CHECK(predictor->GetInputTensorShape().at("x") == std::vector<int64_t>({-1, 3}));
  CHECK(predictor->GetOutputTypes().at("y") == FLOAT32 && predictor->GetOutputNames().size() == 1);
  auto x = predictor->GetInputHandle("x"), y = predictor->GetOutputHandle("y");
  failures(*predictor, *x, *y);
  shared_memory(*predictor, *x, *y);
  copies_and_lod(*predictor, *x, *y);
  predictor.reset();
  CHECK(y->shape() == Shape({0, 3}));
}
