"""The table that `Config.summary` gives, with Paddle's rows and layout."""

from typing import Any

from pdrt.inference.config_state import Choices

_PADDLE_CACHE_CAPACITY = 10


def summary_table(choices: Choices) -> str:
    sections = [{"Option": "Value"}] + [
        {option: str(value).lower() if isinstance(value, bool) else str(value) for option, value in section.items()}
        for section in _sections(choices)
    ]
    left = max(len(option) for section in sections for option in section)
    right = max(len(value) for section in sections for value in section.values())
    rule = f"+-{'-' * left}-+-{'-' * right}-+\n"
    blocks = ["".join(f"| {key:{left}} | {value:{right}} |\n" for key, value in each.items()) for each in sections]
    return f"\n{rule}{rule.join(blocks)}{rule}"


def _sections(choices: Choices) -> list[dict[str, Any]]:
    hints = choices.hints
    model = {
        "model_dir": choices.model_dir,
        "model_file": choices.prog_file,
        "params_file": choices.params_file,
        "model_from_memory": choices.buffers is not None,
    }
    cpu = {
        "cpu_math_thread": 1 if choices.threads is None else choices.threads,
        "enable_mkldnn": choices.mkldnn,
        "mkldnn_cache_capacity": _PADDLE_CACHE_CAPACITY if choices.cache_capacity is None else choices.cache_capacity,
        "use_openvino": "enable_openvino_engine" in hints,
        "openvino_inference_precision": "fp32",
    }
    device: dict[str, Any] = {"use_gpu": choices.device == "gpu"}
    if choices.device == "gpu":
        device |= {"gpu_device_id": choices.device_id, "use_tensorrt": "enable_tensorrt_engine" in hints}
    elif choices.device != "cpu":
        device["custom_device"] = choices.device
    graph = {
        "use_cinn_compiler": "enable_cinn" in hints,
        "save_optimized_model": hints.get("enable_save_optim_model", {}).get("save_optimized_model", False),
        "ir_optim": choices.ir_optim,
        "ir_debug": choices.ir_debug,
        "use_optimized_model": hints.get("use_optimized_model", {}).get("x", False),
        "memory_optim": choices.memory_optim,
        "enable_profile": choices.profile,
        "enable_log": choices.glog_info,
        "collect_shape_range_info": choices.collects_shape_ranges and choices.shape_range_path,
    }
    return [{option: value for option, value in model.items() if value}, cpu, device, {"use_xpu": False}, graph]
