# Every target installs what it needs on Debian or Ubuntu. Rust must be there already.

# Builds and the Python environment live outside the checkout, so a fresh clone reuses them.
CACHE ?= $(HOME)/.cache/wavefeed
export CARGO_TARGET_DIR ?= $(CACHE)/target
export VIRTUAL_ENV := $(CACHE)/venv
export PATH := $(VIRTUAL_ENV)/bin:$(PATH)
# Images often set this, and every test that starts Python would then compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

# The feature `tch` links the libtorch of that environment, which is newer than the crate knows.
export LIBTORCH_USE_PYTORCH := 1
export LIBTORCH_BYPASS_VERSION_CHECK := 1

BUILD_PACKAGES := build-essential cmake libprotobuf-dev protobuf-compiler
TEST_PACKAGES := chromium curl espeak-ng ffmpeg flac git python3-dev python3-venv sox
SEAWEEDFS := 4.18
WEED := $(CACHE)/s3/bin/weed
ACTIONLINT_VERSION := 1.7.12
ACTIONLINT := $(CACHE)/actionlint/bin/actionlint
DEBUG := $(abspath $(CARGO_TARGET_DIR))/debug
RELEASE := $(abspath $(CARGO_TARGET_DIR))/release

# apt PACKAGES: installs them, unless all are there.
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
apt = @dpkg -s $(1) >/dev/null 2>&1 || { $(SUDO) apt-get update && \
	$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(1); }

.PHONY: demo test lint lint-rust install install-cuda wheel bench toolchain environment

demo: toolchain
	$(call apt,espeak-ng)
	cargo build --locked
	PATH="$(DEBUG):$$PATH" scripts/demo.sh

test: environment $(WEED)
	cargo test --locked --workspace
	cd python && maturin develop --quiet
	WAVEFEED="$(DEBUG)/wavefeed" WEED="$(WEED)" pytest
	tests/install.sh
	cargo test --locked --features tch --test integration libtorch

# What can be checked without Python.
lint-rust: toolchain
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	! cargo tree --locked --no-default-features --edges normal --prefix none | grep -E '^(burn|ballista)'

lint: lint-rust environment $(ACTIONLINT)
	cargo clippy --locked --workspace --all-targets --features tch -- -D warnings
	ruff format --check
	ruff check
	mypy
	$(ACTIONLINT) .github/workflows/*.yml

install: toolchain
	cargo install --locked --path .

install-cuda: environment
	cargo install --locked --path . --features tch

wheel: toolchain
	$(call apt,python3-venv)
	scripts/wheel.sh

# make bench AUDIO=FOLDER [BENCH=builds|feeds|bucket|augment|scale|size|functions|gpu] [OPTIONS="--only utterances"]
BENCH ?= builds
bench: environment $(WEED)
	$(VIRTUAL_ENV)/bin/pip install --quiet --no-compile -r bench/requirements.txt
	$(VIRTUAL_ENV)/bin/pip install --quiet --no-compile --no-deps audiomentations==0.43.1
	cargo build --locked --release --bin wavefeed $(if $(filter gpu,$(BENCH)),--features tch)
	cd python && maturin develop --quiet --release
	WAVEFEED="$(RELEASE)/wavefeed" WEED="$(WEED)" python -m bench.$(BENCH) $(AUDIO) $(OPTIONS)

toolchain:
	$(call apt,$(BUILD_PACKAGES))

environment: toolchain
	$(call apt,$(TEST_PACKAGES))
	@test -x $(VIRTUAL_ENV)/bin/pip || python3 -m venv $(VIRTUAL_ENV)
	$(VIRTUAL_ENV)/bin/pip install --quiet --no-compile -r requirements-dev.txt

# program PACKAGE=VERSION,URL: installs conda-forge's build where there is micromamba, or else unpacks its makers'.
program = if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix $(abspath $(@D)/..) --channel conda-forge $(1); \
	else \
		mkdir -p $(@D) && curl -fsSL $(2) | tar -xz -C $(@D); \
	fi
ARCHITECTURE = $(shell dpkg --print-architecture)

# The S3 server that tests start.
$(WEED): | environment
	$(call program,seaweedfs=$(SEAWEEDFS),https://github.com/seaweedfs/seaweedfs/releases/download/$(SEAWEEDFS)/linux_$(ARCHITECTURE).tar.gz)

$(ACTIONLINT): | environment
	$(call program,actionlint=$(ACTIONLINT_VERSION),https://github.com/rhysd/actionlint/releases/download/v$(ACTIONLINT_VERSION)/actionlint_$(ACTIONLINT_VERSION)_linux_$(ARCHITECTURE).tar.gz)
