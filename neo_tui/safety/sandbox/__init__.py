"""The OS sandbox: what a command may touch, and the back ends that hold it to that."""
