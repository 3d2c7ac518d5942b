"""Follow pull requests and releases by polling, and mend a pull request if so asked."""
