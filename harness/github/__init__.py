"""A stand-in for GitHub that the real `gh` and the real `git` talk to."""
