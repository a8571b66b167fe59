"""Benchmarks of wavefeed beside its peers. Run `python -m bench --help`."""
