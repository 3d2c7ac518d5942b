"""Start runs on a schedule, or when the machine is idle."""
