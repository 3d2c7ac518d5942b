"""The supervisor's agent: its turns, its tools, and the events and messages that it reads."""
