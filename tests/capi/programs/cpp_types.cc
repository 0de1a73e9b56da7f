// argv[1] gives each input back as `<name>_out`. They are named for their types.
#include <cmath>

#include "paddle/extension.h"
#include "throws.h"

using namespace paddle_infer;
using phi::dtype::float16;

template <typename T>
static void feed(Predictor& predictor, const std::string& name, T value) {
  auto input = predictor.GetInputHandle(name);
  input->Reshape({1});
  input->CopyFromCpu(&value);
}

template <typename T>
static void expect(Predictor& predictor, const std::string& name, T expected, int type) {
  auto output = predictor.GetOutputHandle(name + "_out");
  T value;
  output->CopyToCpu(&value);
  CHECK(value == expected && output->type() == type && GetNumBytesOfDataType(output->type()) == sizeof(T));
}

int main(int, char** argv) {
  Predictor predictor{Config(argv[1])};
  feed<int64_t>(predictor, "int64", 1LL << 40);
  feed<int32_t>(predictor, "int32", -70000);
  feed<uint8_t>(predictor, "uint8", 200);
  feed<int8_t>(predictor, "int8", -100);
  feed(predictor, "float16", float16(-2.5f));
  feed(predictor, "bool", true);
  feed(predictor, "float64", 0.1);
  predictor.Run();
  expect<int64_t>(predictor, "int64", 1LL << 40, 1);
  expect<int32_t>(predictor, "int32", -70000, 2);
  expect<uint8_t>(predictor, "uint8", 200, 3);
  expect<int8_t>(predictor, "int8", -100, 4);
  expect(predictor, "float16", float16(-2.5f), 5);
  expect(predictor, "bool", true, 6);
  expect(predictor, "float64", 0.1, 7);

  CHECK(float16(-2.5f).x == 0xc100 && float16(65504.f).x == 0x7bff && float16(65520.f).x == 0x7c00);
  CHECK(float16(2049.f) == 2048 && float16(2051.f) == 2052 && float16(std::ldexp(1.f, -24)).x == 1);
  for (int bits = 0; bits < 1 << 16; bits++) {
    float16 half;
    half.x = bits;
    CHECK((bits & 0x7fff) > 0x7c00 ? std::isnan(float(half)) : float16(float(half)).x == bits);
  }
}
