"""Run one inference path of an unmodified toolkit, and write its answer as JSON.

It runs in the toolkit's environment, with whichever `paddle` that has.
"""

import argparse
import base64
import json
import os
import runpy
import socket
import sys
import threading
import time
from pathlib import Path

import numpy as np
import yaml
from offline import LOOPBACK, go_offline

SENTENCES = ["百度是一家高科技公司", "明天早上我们在北京西站见面", "a b c"]
OCR_STAGES = {"det": "TextDetection", "rec": "TextRecognition"}


def lac(models, page):
    from LAC import LAC

    return {mode: LAC(mode=mode).run(SENTENCES[:2]) for mode in ("seg", "lac", "rank")}


def paddleclas(models, page):
    os.environ.update(FLAGS_enable_pir_api="0")  # Paddle 3 would look only for a .json program.
    from paddleclas import PaddleClas

    return list(PaddleClas(inference_model_dir=str(models / "classifier"), use_gpu=False).predict(str(page)))


def paddleseg(models, page):
    """With what its deploy script takes from the package. The script itself is not on PyPI."""
    from paddle.inference import Config, create_predictor
    from paddleseg.deploy.infer import DeployConfig
    from paddleseg.utils import get_image_list, logger
    from paddleseg.utils.visualize import get_pseudo_color_map

    deploy, ((path,), _) = DeployConfig(str(models / "segmenter" / "deploy.yaml")), get_image_list(str(page))
    predictor = create_predictor(Config(deploy.model, deploy.params))
    predictor.get_input_handle("x").copy_from_cpu(np.array([deploy.transforms({"img": path})["img"]]))
    predictor.run()
    scores = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
    logger.info("Done")
    return {"scores": scores, "size": get_pseudo_color_map(scores[0].argmax(0)).size}


def taskflow(models, page):
    import paddlenlp

    paddlenlp.taskflow.utils.DOWNLOAD_CHECK = True  # It would report the task's name online.
    topics = paddlenlp.Taskflow("text_classification", task_path=str(models / "topics"), is_static_model=True)
    options = {"schema": ["公司"], "max_seq_len": 32, "batch_size": 2, "position_prob": 0.3}
    spans = paddlenlp.Taskflow(
        "information_extraction", task_path=str(models / "spans"), is_static_model=True, **options
    )
    found = [span for result in spans(SENTENCES) for span in result.get("公司", [])]
    return {"topics": topics(SENTENCES), "spans": sorted(found, key=lambda span: span["probability"])}  # from a set


def paddlespeech(models, page):
    import nltk

    nltk.download = lambda name: False  # Importing its English front end would fetch two corpora.
    from paddlespeech.server.utils.paddle_predictor import init_predictor, run_model
    from paddlespeech.t2s.exps.syn_utils import get_predictor, get_voc_output

    folder, files = models / "vocoder", ("voice.pdmodel", "voice.pdiparams")
    mel = np.random.RandomState(0).rand(1, 8, 20).astype(np.float32)
    switches = {"device": "cpu", "switch_ir_optim": True, "glog_info": False, "summary": True}
    return {
        "script": get_voc_output(get_predictor(str(folder), *files), mel),
        "server": run_model(init_predictor(None, *(str(folder / name) for name in files), switches), [mel]),
    }


def model_name(folder):
    return yaml.safe_load((folder / "inference.yml").read_bytes())["Global"]["model_name"]


def structure(models, page):
    from paddleocr import PPStructureV3

    unused = "doc_orientation_classify doc_unwarping textline_orientation seal_recognition table_recognition"
    unused += " formula_recognition chart_recognition region_detection"
    options = {f"use_{stage}": False for stage in unused.split()}
    for folder, stage in {"layout": "layout_detection", "det": "text_detection", "rec": "text_recognition"}.items():
        options |= {f"{stage}_model_name": model_name(models / folder), f"{stage}_model_dir": str(models / folder)}
    (result,) = PPStructureV3(layout_threshold=0.3, **options).predict(str(page))
    return {"markdown": result.markdown["markdown_texts"], "boxes": result["layout_det_res"]["boxes"]}


def serve(models, page):
    """`paddlex --serve`, which runs until the process ends."""
    import requests

    modules = {
        stage: {"model_name": model_name(models / folder), "model_dir": str(models / folder)}
        for folder, stage in OCR_STAGES.items()
    }
    switches = {"use_doc_preprocessor": False, "use_textline_orientation": False, "Serving": {"visualize": False}}
    pipeline = page.with_name("pipeline.yaml")
    pipeline.write_text(
        yaml.safe_dump({"pipeline_name": "OCR", "text_type": "general", "SubModules": modules, **switches})
    )
    with socket.create_server((LOOPBACK, 0)) as free:
        port = free.getsockname()[1]
    sys.argv = ["paddlex", "--serve", "--pipeline", str(pipeline), "--host", LOOPBACK, "--port", str(port)]
    server = threading.Thread(target=runpy.run_module, args=("paddlex", None, "__main__"), daemon=True)
    server.start()
    request = {"file": base64.b64encode(page.read_bytes()).decode(), "fileType": 1}
    while server.is_alive():
        try:
            reply = requests.post(f"http://{LOOPBACK}:{port}/ocr", json=request).json()
        except requests.ConnectionError:
            time.sleep(0.2)
        else:
            result = reply["result"]["ocrResults"][0]["prunedResult"]
            return {key: result[key] for key in ("rec_texts", "rec_scores", "rec_boxes")}
    raise RuntimeError("The server stopped.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    for name in ("models", "page", "result"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    go_offline(args.page.with_name("home"))
    answer = globals()[args.path](args.models, args.page)
    report = {"answer": answer, "is_stand_in": sys.modules["paddle"].__git_commit__.startswith("pdrt")}
    args.result.write_text(json.dumps(report, default=lambda array: array.tolist()))
    os._exit(0)  # A server's workers would keep the process alive.


if __name__ == "__main__":
    main()
