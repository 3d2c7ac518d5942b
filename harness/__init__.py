"""What the tests, the benchmarks and the demo share. None of it ships in the wheel."""
