"""The loopback HTTP server (the manual's "door") through which local programs send to neo."""
