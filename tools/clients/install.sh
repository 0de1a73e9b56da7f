#!/usr/bin/env bash
# Installs each thing named under $CLIENTS.
#   rapidocr-paddle rapidocr paddleocr2 paddleocr3   an environment with that client, this checkout of pdrt and no Paddle
#   toolkits                                         one with lac, PaddleClas, PaddleSeg, PaddleNLP and PaddleSpeech
#   paddle-VERSION                                   real Paddle, as a folder for any of those environments' PYTHONPATH
#   onnxruntime                                      likewise, ONNX Runtime and PP-OCRv4 in its format
set -euo pipefail

checkout=$(cd "$(dirname "$0")/../.." && pwd)
clients=${CLIENTS:-$HOME/.cache/pdrt-clients}
install=(-m pip install --quiet --prefer-binary --no-compile --no-warn-conflicts)

for name; do
    home=$clients/$name
    bare=() # Installed without their requirements, which clash or are mostly for training.
    case $name in
        rapidocr-paddle) packages=(rapidocr-paddle==1.4.5) ;;
        rapidocr) packages=("rapidocr==3.10.*") ;;
        paddleocr2) packages=(paddleocr==2.10.0) ;;
        paddleocr3) packages=("paddleocr==3.8.*" "paddlex[ocr,serving]==3.8.*") ;;
        toolkits)
            mapfile -t packages < <(grep -v '^#' "$checkout/tools/clients/toolkits.txt")
            bare=(lac==2.1.2 paddleclas==2.6.0 paddleseg==2.8.0 paddlenlp==2.8.1 paddlespeech==1.5.0)
            ;;
        paddle-*)
            packages=(astor decorator httpx networkx opt_einsum safetensors "setuptools<80")
            bare=("paddlepaddle==${name#paddle-}")
            ;;
        onnxruntime)
            packages=(flatbuffers)
            bare=(onnxruntime rapidocr-onnxruntime==1.4.4)
            ;;
        *)
            echo "Nothing is called $name; see the top of $0." >&2
            exit 2
            ;;
    esac
    wanted="${packages[*]} ${bare[*]}"
    [[ $name == paddle-* || $name == onnxruntime ]] || wanted+=" $checkout $(cksum <"$checkout/pyproject.toml")"
    [[ -e $home/ready && $(<"$home/ready") == "$wanted" ]] && continue
    rm -rf "$home"
    if [[ $name == paddle-* || $name == onnxruntime ]]; then
        python3 "${install[@]}" --target "$home" "${packages[@]}"
        python3 "${install[@]}" --target "$home" --upgrade --no-deps "${bare[@]}"
    else
        python3 -m venv "$home"
        "$home/bin/python" "${install[@]}" --editable "$checkout"
        "$home/bin/python" "${install[@]}" "${packages[@]}"
        ((${#bare[@]} == 0)) || "$home/bin/python" "${install[@]}" --no-deps --no-build-isolation "${bare[@]}"
    fi
    echo "$wanted" >"$home/ready"
done
