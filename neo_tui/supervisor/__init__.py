"""The supervisor daemon and the services that it hosts."""
