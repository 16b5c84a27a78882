#!/bin/sh
# Install and run the packed suite with no network. Arguments go to pytest.
# The tests take torch from `python3`. Set PYTHON if bisector needs a newer one than that.
set -eu
cd "$(dirname "$0")"
python="${PYTHON:-python3}" work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
"$python" -m zipfile -e wheels/uv-*.whl "$work/uv"
uv="$(echo "$work"/uv/*.data/scripts/uv)" && chmod +x "$uv"
export UV_OFFLINE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
"$uv" venv -q --python "$(command -v "$python")" "$work/venv"
"$uv" pip install -q --python "$work/venv" --no-deps --compile-bytecode wheels/*.whl
unset UV_OFFLINE UV_NO_CACHE
"$work/venv/bin/python" -m pytest -p no:cacheprovider -ra --tier=all tests/gpu "$@"
