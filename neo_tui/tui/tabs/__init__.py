"""The tabs for a chat, a background run and a supervisor."""
