/* argv[1] doubles x. */
#include "check.h"
#include "pd_inference_api.h"

static void describe(PD_Predictor* predictor) {
  PD_IOInfos* infos = PD_PredictorGetInputInfos(predictor);
  PD_IOInfo* x = infos->io_info[0];
  CHECK(infos->size == 1 && x->name->size == 2 && !strcmp(x->name->data, "x") && x->dtype == PD_DATA_FLOAT32);
  CHECK(x->shape->size == 2 && x->shape->data[0] == -1 && x->shape->data[1] == 3);
  PD_IOInfosDestroy(infos);
  PD_IOInfosDestroy(PD_PredictorGetOutputInfos(predictor));
  CHECK(!PDRT_GetLastError() && !strncmp(PD_GetVersion(), "version: 3.", 11));
}

int main(int argc, char** argv) {
  PD_Config* config = PD_ConfigCreate();
  PD_ConfigSetModelDir(config, "nowhere");
  CHECK(argc == 2 && !PD_PredictorCreate(config));
  CHECK_ERROR("nowhere");
  PD_ConfigSetModelDir(config, argv[1]);
  PD_Predictor* predictor = PD_PredictorCreate(config);
  describe(predictor);
  CHECK(!PD_PredictorRun(NULL));
  CHECK_ERROR("predictor is null");
  CHECK(!PD_PredictorRun((PD_Predictor*)config));
  CHECK_ERROR("not a PD_Predictor");
  CHECK(!PD_PredictorGetInputHandle(predictor, "z"));
  CHECK_ERROR("'z' is not one of ['x']");
  CHECK(!PD_PredictorRun(predictor));
  CHECK_ERROR("was not fed");

  PD_Tensor *input = PD_PredictorGetInputHandle(predictor, "x"), *output = PD_PredictorGetOutputHandle(predictor, "y");
  int32_t shape[] = {2, 3}, size;
  size_t offsets[] = {0, 1, 2};
  PD_OneDimArraySize level = {3, offsets}, *levels = &level;
  PD_TwoDimArraySize lod = {1, &levels};
  PD_TensorReshape(input, 2, shape);
  PD_TensorSetLod(input, &lod);
  float* x = PD_TensorMutableDataFloat(input, PD_PLACE_CPU);
  PD_PlaceType place;
  for (int round = 1; round < 3; round++) {
    x[5] = round;
    CHECK(PD_PredictorRun(predictor));
    CHECK(PD_TensorDataFloat(output, &place, &size)[5] == 2 * round && size == 6 && place == PD_PLACE_CPU);
  }
  PD_TwoDimArraySize* kept = PD_TensorGetLod(output);
  CHECK(kept->size == 1 && kept->data[0]->size == 3 && !memcmp(kept->data[0]->data, offsets, sizeof offsets));
  PD_TwoDimArraySizeDestroy(kept);

  uint8_t bytes[6] = {0};
  PD_TensorCopyToCpuUint8(output, bytes);
  CHECK_ERROR("holds float32");
  PD_TensorCopyFromCpuUint8(input, bytes);
  CHECK_ERROR("must be float32");
  CHECK(!PD_PredictorRun(predictor) && !PD_TensorDataFloat(output, &place, &size));
  PD_PredictorDestroy(predictor);
  PD_PredictorDestroy(predictor);
  CHECK_ERROR("destroyed");
  CHECK(!strcmp(PD_TensorGetName(output), "y"));
  return 0;
}
