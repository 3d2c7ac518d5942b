"""The agent loop, its messages and events, and what it needs of providers and tools."""
