"""`python -m neo_tui`."""

from neo_tui.cli.main import main

main()
