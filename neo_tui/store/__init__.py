"""The SQLite connection and its migrations. Each folder above owns its own queries."""
