"""A project's checks: finding them, counting their tests, and noticing changes to them."""
