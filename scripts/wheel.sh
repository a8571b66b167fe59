#!/usr/bin/env bash
# Builds this machine's wheel into dist/, and then installs and tries it in a clean environment.
# Needs Rust, Python 3.10 or later, a C compiler, cmake and protoc.
set -euo pipefail
cd "$(dirname "$0")/.."

# The oldest system that pyarrow has wheels for.
MANYLINUX=manylinux_2_28
PYPI_MAX_BYTES=100000000

fail() {
    echo "$1" >&2
    exit 1
}

# The path of these tools is part of the C compiler's command, so a new path would rebuild everything.
tools=${CARGO_TARGET_DIR:-target}/wheel-tools
[[ -x $tools/bin/pip ]] || python3 -m venv "$tools"
"$tools/bin/pip" install --quiet --disable-pip-version-check --requirement requirements-wheel.txt
PATH=$(cd "$tools/bin" && pwd):$PATH

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

options=(--release --strip --compression-level 9 --out "$scratch")
if [[ $(uname -s) == Linux ]]; then
    # zig links against an older glibc than this machine has.
    options+=(--zig --compatibility "$MANYLINUX" --auditwheel check)
fi
maturin build "${options[@]}"
wheel=$(echo "$scratch"/*.whl)

if [[ $(uname -s) == Linux ]]; then
    tag=$(auditwheel show --json "$wheel" | python -c 'import json; print(json.load(open(0))["overall_tag"])')
    [[ $tag == "${MANYLINUX}_$(uname -m)" ]] || fail "auditwheel finds the wheel to be $tag, not $MANYLINUX."
fi
bytes=$(($(wc -c <"$wheel")))
((bytes <= PYPI_MAX_BYTES)) || fail "The wheel has $bytes bytes, and PyPI takes $PYPI_MAX_BYTES."

# Nothing may be compiled, and no other program or setting of this machine is in reach.
python -m venv "$scratch/clean"
"$scratch/clean/bin/pip" install --quiet --disable-pip-version-check --only-binary :all: "$wheel"
env -i HOME="$scratch" PATH="$scratch/clean/bin" "$scratch/clean/bin/python" -I tests/installed.py

mkdir -p dist
mv "$wheel" dist/
echo "dist/$(basename "$wheel") works, and has $((bytes / 1000000)) MB."
