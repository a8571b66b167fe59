"""Benchmarks of wavefeed against its peers. Each has a help text: `python -m bench.feeds --help`.

`builds`, `feeds`, `augment`, `scale` and `size` measure the tables of docs/performance.md.
`accuracy` and `voice` compare results with other libraries, and `gpu` times training.
`learning` measures the table of docs/learning.md.
"""
