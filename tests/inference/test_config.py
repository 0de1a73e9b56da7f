import numpy as np
import pytest
from model_files import DENSE_OF_X, X, dense_legacy, dense_pir

import pdrt
from pdrt import analysis, inference
from pdrt.inference import Config, PrecisionType, create_predictor
from pdrt.paddle_ops import CONVOLUTIONS, PRODUCTS


def answer(config):
    (result,) = create_predictor(config).run([X])
    return result.numpy()


def settings(config):
    return config.choices.settings(config.choices.load_program())


def test_every_way_to_name_a_model_works(tmp_path, config):
    model, from_memory, from_setters = dense_pir(), Config(), Config()
    from_memory.set_model_buffer(model.program() + b"spare", len(model.program()), model.params(), len(model.params()))
    from_setters.set_prog_file(config.prog_file())
    from_setters.set_params_file(config.params_file())
    fluid, prefixed = dense_legacy().save_fluid(tmp_path / "fluid"), model.save(tmp_path / "pir")
    for each in config, from_memory, from_setters, Config(config), Config(str(fluid)), Config(prefixed, "inference"):
        np.testing.assert_array_equal(answer(each), DENSE_OF_X)
    assert from_memory.model_from_memory()


def test_a_copy_is_independent(config):
    twin = Config(config)
    twin.delete_pass(analysis.default_passes()[0])
    twin.enable_tensorrt_engine()
    assert config.pass_builder().all_passes() == analysis.default_passes()
    assert not config.tensorrt_engine_enabled()


@pytest.mark.parametrize(
    ("call", "built_in", "words"),
    [
        (lambda c: create_predictor(Config()), ValueError, "names no model"),
        (lambda c: create_predictor(Config("absent.pdmodel", "absent.pdiparams")), RuntimeError, "absent.pdmodel"),
        (lambda c: create_predictor("model"), TypeError, "Config"),
        (lambda c: Config(3), TypeError, "path"),
        (lambda c: c.set_cpu_math_library_num_threads("4"), TypeError, "integer"),
        (lambda c: c.set_model_buffer(b"abc", 4, b"", 0), ValueError, "3 bytes"),
        (lambda c: c.enable_use_gpu(100, 0, "fp16"), TypeError, "PrecisionType"),
        (lambda c: c.set_bfloat16_op("conv2d"), TypeError, "set of names"),
        (lambda c: c.enable_tensorrt_engine(precision=2), TypeError, "precision"),
        (lambda c: c.enable_xpu(), RuntimeError, "enable_custom_device"),
        (lambda c: inference.XpuConfig(), RuntimeError, "XPU"),
        (lambda c: inference.convert_to_mixed_precision("m", "p", "a", "b", 2, 1), RuntimeError, "no converting"),
        (lambda c: c.quantizer_config(), RuntimeError, "enable_quantizer"),
        (lambda c: (c.enable_quantizer(), create_predictor(c)), ValueError, "set_quant_data"),
        (lambda c: (c.pass_builder().append_pass("no_such"), create_predictor(c)), ValueError, "no_such"),
        (lambda c: (c.enable_custom_device("npu"), create_predictor(c)), RuntimeError, "npu"),
    ],
)
def test_a_mistake_raises_paddles_type_and_says_what_to_do(config, call, built_in, words):
    with pytest.raises(built_in, match=words) as caught:
        call(config)
    assert isinstance(caught.value, pdrt.Error)


def test_hints_are_echoed_and_change_nothing(config):
    before = settings(config)
    config.disable_mkldnn()
    config.enable_new_ir()
    config.enable_memory_optim()
    config.enable_tensorrt_engine(precision_mode=PrecisionType.Half)
    config.enable_tuned_tensorrt_dynamic_shape("shapes.txt")
    config.set_tensorrt_optimization_level(5)
    assert settings(config) == before
    assert (config.mkldnn_enabled(), config.new_ir_enabled(), config.trt_allow_build_at_runtime()) == (0, 1, 1)
    assert (config.tensorrt_precision_mode(), config.tensorrt_optimization_level()) == (Config.Half, 5)
    assert (config.shape_range_info_path(), config.shape_range_info_collected()) == ("shapes.txt", False)


@pytest.mark.parametrize(
    ("call", "precision", "ops"),
    [
        (lambda c: (c.enable_onednn_bfloat16(), c.set_bfloat16_op({"mul"})), "bfloat16", PRODUCTS),
        (lambda c: c.enable_mkldnn_int8({"conv2d"}), "int8", CONVOLUTIONS),
        (lambda c: (c.enable_mkldnn_bfloat16(), c.enable_gpu()), "float32", set()),
        (lambda c: (c.enable_gpu(), c.enable_tensorrt_engine(precision_mode=Config.Half)), "float16", set()),
        (lambda c: (c.enable_use_gpu(9, 0, Config.Half), c.disable_gpu()), "float32", set()),
        (
            lambda c: (c.enable_use_gpu(9, 0, Config.Half), c.exp_disable_mixed_precision_ops({"mul", "feed"})),
            "float16",
            {"elementwise_add", "relu"},
        ),
    ],
)
def test_precision_switches_reach_the_backend(config, call, precision, ops):
    call(config)
    assert (settings(config).options.precision, settings(config).options.low_precision_ops) == (precision, ops)


def test_threads_and_cache_capacity_reach_the_engine(config):
    config.set_cpu_math_library_num_threads(0)
    config.set_mkldnn_cache_capacity(0)
    assert settings(config).options.threads == 1
    assert settings(config).plans_kept > 10
    config.set_cpu_math_library_num_threads(3)
    config.set_mkldnn_cache_capacity(10)
    assert (settings(config).options.threads, settings(config).plans_kept) == (3, 10)


def test_a_deleted_pass_does_not_run_and_an_unknown_one_is_ignored(config):
    ran = []
    analysis.register_pass("spy", ran.append)
    try:
        config.enable_custom_passes(["spy"])
        config.delete_pass("matmul_transpose_reshape_fuse_pass")
        assert config.pass_builder().all_passes() == ["spy", *analysis.default_passes()]
        create_predictor(config)
        config.delete_pass("spy")
        np.testing.assert_array_equal(answer(config), DENSE_OF_X)
    finally:
        analysis.PASSES.unregister("spy")
    assert len(ran) == 1


def test_the_quantiser_keeps_its_own_copy_of_the_warm_up_data(config):
    samples = X.copy()
    config.enable_quantizer()
    config.quantizer_config().set_quant_data([inference.PaddleTensor(samples, "x", copy=False)])
    samples[:] = 0
    np.testing.assert_array_equal(Config(config).quantizer_config().warmup_data[0].as_ndarray(), X)
