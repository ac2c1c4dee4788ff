"""Networks in namespaces, for the tests, the demo and the benchmarks."""
