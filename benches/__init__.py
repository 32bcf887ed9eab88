"""Benchmarks. Run one as `make bench BENCH=survey`, or `python -m benches.survey`."""
