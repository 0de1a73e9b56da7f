// The calls of the C++ programs of PaddleOCR, PaddleDetection, PaddleSeg, PaddleClas, PaddleOCR-json and
// Paddle-Inference-Demo. argv[1] doubles x, and argv[2] and argv[3] are its files.
namespace paddle_infer {
class Predictor;  // PaddleOCR declares it so
}
#include "paddle/extension.h"
#include "paddle/include/experimental/phi/common/float16.h"
#include "paddle/include/paddle_inference_api.h"
#include "paddle_api.h"
#include "paddle_inference_api.h"
#include "throws.h"

using namespace paddle_infer;
using experimental::InternalUtils;
typedef struct CUstream_st* cudaStream_t;

static void on_the_cpu(Config& config) {
  config.DisableGpu();
  config.DisableMKLDNN();
  CHECK(!config.mkldnn_enabled());
  config.EnableMKLDNN();
  config.EnableONEDNN();
  config.SetMkldnnCacheCapacity(10);
  config.SetCpuMathLibraryNumThreads(2);
  config.EnableNewIR();
  config.EnableNewExecutor();
  config.EnableCINN();
  config.SetOptimizationLevel(3);
  config.EnableONNXRuntime();
  config.EnableORTOptimization();
  config.EnableLiteEngine(PrecisionType::kFloat32, true);
  config.SwitchUseFeedFetchOps(false);
  config.SwitchSpecifyInputNames(true);
  config.SwitchIrOptim(true);
  config.EnableMemoryOptim();
  config.DisableGlogInfo();
  config.EnableGpuMultiStream();
  config.DeletePass("conv2d_add_fuse_pass");
  config.pass_builder()->DeletePass("matmul_transpose_reshape_fuse_pass");
  CHECK(config.mkldnn_enabled() && config.cpu_math_library_num_threads() == 2 && config.enable_memory_optim());
  CHECK(config.ir_optim() && config.new_ir_enabled() && !config.use_gpu() && !config.Summary().empty());
}

static void on_a_copy(Config config) {
  config.EnableMkldnnBfloat16();
  config.EnableMkldnnInt8();
  config.EnableProfile();
  config.SwitchIrDebug();
  config.SetOptimCacheDir("cache");
  config.CollectShapeRangeInfo("shapes.txt");
  CHECK(config.mkldnn_bfloat16_enabled() && config.mkldnn_int8_enabled() && config.profile_enabled());
  CHECK(config.shape_range_info_path() == "shapes.txt");

  config.EnableUseGpu(100, 1);
  config.EnableUseGpu(500, 1, PrecisionType::kHalf);
  config.EnableCUDNN();
  config.EnableLowPrecisionIO(true);
  config.Exp_DisableMixedPrecisionOps({"feed", "fetch"});
  config.EnableTensorRtEngine(1 << 20, 1, 3, Config::Precision::kInt8, false, false);
  config.EnableTensorRtEngine(1 << 30, 1, 3, paddle::AnalysisConfig::Precision::kHalf, true, false, true);
  const std::map<std::string, std::vector<int>> shapes = {{"x", {1, 3}}};
  config.SetTRTDynamicShapeInfo(shapes, shapes, shapes);
  config.EnableTunedTensorRtDynamicShape("shapes.txt", true);
  config.Exp_DisableTensorRtOPs({"elementwise_add"});
  config.EnableTensorRtInspector(true);
  config.MarkTrtEngineOutputs({"y"});
  config.EnableVarseqlen();
  config.EnableTensorRtOSS();
  InternalUtils::SetTransformerPosid(&config, "x");
  InternalUtils::SetTransformerMaskid(&config, "x");
  CHECK(config.use_gpu() && config.gpu_device_id() == 1 && config.memory_pool_init_size_mb() == 500);
  CHECK(config.tensorrt_engine_enabled() && config.tensorrt_precision_mode() == PrecisionType::kHalf);
  CHECK(config.tensorrt_dynamic_shape_enabled() && config.trt_allow_build_at_runtime());

  config.EnableCustomDevice("npu", 2);
  CHECK(config.custom_device_type() == "npu" && config.custom_device_id() == 2);
  CHECK_THROWS(CreatePredictor(config), "npu");
}

static void on_passes(Config config) {
  using Names = std::vector<std::string>;
  auto* passes = config.pass_builder();
  passes->SetPasses({"a", "b"});
  config.EnableCustomPasses({"first"});
  passes->AppendPass("last");
  passes->InsertPass(1, "second");
  passes->DeletePass(passes->GetPassIndex("a"));
  CHECK(Names(passes->AllPasses().begin(), passes->AllPasses().end()) == Names({"first", "second", "b", "last"}));
  CHECK_THROWS(passes->DeletePass(passes->GetPassIndex("a")), "There are 4 passes");
  CHECK_THROWS(CreatePredictor(config), "no pass named 'first'");
}

static void on_absent_hardware(Config& config) {
  CHECK_THROWS(config.EnableXpu(), "XPU");
  CHECK_THROWS(config.EnableXpu(10 * 1024 * 1024), "XPU");
  CHECK_THROWS(config.SetXpuDeviceId(0), "XPU");
  CHECK_THROWS(config.SetXpuConfig(XpuConfig()), "XPU");
  CHECK_THROWS(config.EnableNpu(), "NPU");
  CHECK_THROWS(config.EnableIpu(), "IPU");
  CHECK_THROWS(config.SetIpuConfig(true), "IPU");
  CHECK_THROWS(config.SetIpuCustomInfo({{"custom_relu", "Relu", "custom.ops", "1"}}), "IPU");
  CHECK_THROWS(config.NNAdapter().Enable().SetDeviceNames({""}).SetContextProperties("").SetModelCacheDir(""),
               "NNAdapter");
  CHECK_THROWS(ConvertToMixedPrecision("a", "b", "c", "d", PrecisionType::kHalf, PlaceType::kGPU), "no converting");
}

static void on_a_predictor(Config& config) {
  float x[] = {1, 2, 3}, y[3] = {};
  auto stream = reinterpret_cast<cudaStream_t>(x), other = reinterpret_cast<cudaStream_t>(y);
  config.SetExecStream(stream);
  std::shared_ptr<Predictor> predictor = CreatePredictor(config);
  CHECK(predictor->GetExecStream() == stream && predictor->Clone(other)->GetExecStream() == other);
  CHECK(predictor->GetInputTensorShape()["x"][1] == 3 && predictor->GetInputTypes()["x"] == DataType::FLOAT32);

  std::unique_ptr<Tensor> input = predictor->GetInputHandle(predictor->GetInputNames()[0]);
  std::unique_ptr<Tensor> output = predictor->GetOutputHandle(predictor->GetOutputNames()[0]);
  input->Reshape({1, 3});
  input->SetLoD({{0, 1}});
  input->CopyFromCpu<float>(x);
  input->mutable_data<float>(PlaceType::kCPU)[0] = 4;
  CHECK(predictor->Run());
  predictor->ClearIntermediateTensor();
  predictor->TryShrinkMemory();
  output->CopyToCpu(y);
  CHECK(y[0] == 8 && output->shape()[1] == 3 && output->type() == DataType::FLOAT32 && output->lod()[0][1] == 1);

  InternalUtils::CopyFromCpuWithIoStream(input.get(), x, stream);
  CHECK(InternalUtils::RunWithExternalStream(predictor.get(), stream));
  InternalUtils::SyncStream(predictor.get());
  InternalUtils::CopyToCpuWithIoStream(output.get(), y, stream);
  InternalUtils::SyncStream(stream);
  CHECK(y[0] == 2);

  int hooked = 0;
  predictor->RegisterOutputHook([&](const std::string&, const std::string&, const paddle::Tensor&) { hooked++; });
  output->ShareExternalData<float>(y, {1, 3}, PlaceType::kCPU);
  std::vector<paddle::Tensor> outputs;
  CHECK(predictor->Run({paddle::full({1, 3}, 0.5)}, &outputs) && y[2] == 1 && hooked == 1);
  CHECK(services::PredictorPool(config, 1).Retrive(0)->GetInputNames()[0] == "x");
}

static void with_the_old_names(const char* prog_file, const char* params_file) {
  paddle::AnalysisConfig config;
  config.SetModel(prog_file, params_file);
  CHECK(config.prog_file() == prog_file && config.params_file() == params_file && config.model_dir().empty());
  std::unique_ptr<paddle::PaddlePredictor> predictor = CreatePaddlePredictor(config);
  std::unique_ptr<paddle::ZeroCopyTensor> input = predictor->GetInputTensor("x");
  float values[] = {1, 2, 3};
  input->Reshape({1, 3});
  input->copy_from_cpu(values);
  CHECK(predictor->ZeroCopyRun() && input->type() == paddle::PaddleDType::FLOAT32);
  predictor->GetOutputTensor("y")->copy_to_cpu(values);
  CHECK(values[2] == 6 && paddle::get_version() == GetVersion() && GetVersion().find("version: 3.") == 0);
}

int main(int, char** argv) {
  Config config;
  config.SetModel(argv[1]);
  config.SetModel("", "");
  on_the_cpu(config);
  on_a_copy(config);
  on_passes(config);
  on_absent_hardware(config);
  on_a_predictor(config);
  with_the_old_names(argv[2], argv[3]);
}
