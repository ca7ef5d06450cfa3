"""Sets up the ranks of an all-reduce without SGLang, for `sglk selftest`, the tests and the benchmarks."""
