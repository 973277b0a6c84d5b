//! Projects, real servers and the oracle, for tests and benchmarks.
