"""The modal screens: the picker, the confirmation dialog, the help, the session search and the
board of runs.
"""
