"""Follow pull requests and releases by polling, and fix a pull request if asked to."""
