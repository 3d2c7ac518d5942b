"""What the transcript is made of. Each block turns itself into rows."""
