"""The OS sandbox: the policy for each command, and the back ends that enforce it."""
