"""Phases: named prompts for one turn, with no state and no order."""
