"""The modal screens: the picker, the confirmation dialog and the help."""
