"""The blocks of the transcript, each of which renders itself as rows."""
