# Builds and tries a wheel on each system. A tag such as v0.2.0 also puts them in a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    name: Wheel for ${{ matrix.system }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: linux-x86_64, runner: ubuntu-24.04 }
          - { system: linux-arm64, runner: ubuntu-24.04-arm }
          - { system: macos-arm64, runner: macos-15 }
    env:
      RUSTUP_TOOLCHAIN: "1.95.0"
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10" # The oldest that the wheel is for.
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - if: runner.os == 'Linux'
        run: make toolchain
      - if: runner.os == 'macOS'
        run: brew install protobuf
      - run: scripts/wheel.sh
      - uses: actions/upload-artifact@v6
        with:
          name: ${{ matrix.system }}
          path: dist/*.whl
          if-no-files-found: error

  release:
    name: Draft release
    if: github.ref_type == 'tag'
    needs: wheel
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          path: dist
          merge-multiple: true
      # No file matches, and the step fails, if the tag is not the version in Cargo.toml.
      - run: gh release create "$TAG" --draft --verify-tag --title "$TAG" dist/wavefeed-"${TAG#v}"-*.whl
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
          TAG: ${{ github.ref_name }}
