#!/usr/bin/env bash
# Installs wavefeed in each way that the manual gives, outside the checkout, then builds a dataset
# and feeds from it with what was installed.
#
# All builds use the development profile and the checkout's target folder, so no dependency is
# compiled again, and our own crates only for the two installs from git. `make wheel` needs a
# release build, so it is not run here, but it ends with the same tests/installed.py.
set -euo pipefail
cd "$(dirname "$0")/.."

CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}")
export CARGO_TARGET_DIR
export MATURIN_PEP517_ARGS="--profile dev --compression-method stored"
unset PYTHONPATH

checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# A repository of the working tree, so that changes are tested before they are committed.
git init --quiet "$scratch/repository"
git ls-files -z --cached --others --exclude-standard |
    tar --null --files-from - --ignore-failed-read --create |
    tar --directory "$scratch/repository" --extract
git -C "$scratch/repository" add --all
git -C "$scratch/repository" -c user.name=test -c user.email=test@localhost commit --quiet -m Test
url=file://$scratch/repository

cd "$scratch"

# check_package ENVIRONMENT
check_package() {
    "$1/bin/python" -I "$checkout/tests/installed.py"
    rm -rf "$1"
}

echo "== The wheel of ./python"
python3 -m venv from-wheel
from-wheel/bin/pip wheel --quiet --no-deps --wheel-dir wheels "$checkout/python"
from-wheel/bin/pip install --quiet --no-compile wheels/wavefeed-*-abi3-*.whl
check_package from-wheel

echo "== pip install from a git URL"
python3 -m venv from-git
from-git/bin/pip install --quiet --no-compile "git+$url"
check_package from-git

echo "== cargo install from a git URL"
cargo install --quiet --git "$url" --locked --debug --root from-cargo wavefeed
mkdir words
for word in north east south; do
    espeak-ng -w "words/$word.wav" "$word"
done
from-cargo/bin/wavefeed build words words.lance --sql "SELECT id, log_mel(decode_audio(audio)) AS mel FROM manifest"
from-cargo/bin/wavefeed bench words.lance --sql "SELECT mel FROM clips" --batch-size 2 --json | grep items_per_second

echo "Every way to install works."
