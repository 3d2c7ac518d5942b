"""What a turn may touch, and the gate that judges each call against it."""
