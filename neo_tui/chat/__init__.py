"""The half of the app that needs no screen, shared by every front end."""
