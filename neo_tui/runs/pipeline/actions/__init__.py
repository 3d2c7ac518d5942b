"""The code that built-in pipelines call, a file for each action.

A file has `prepare(place, order) -> Order`, which blocks and is called at dispatch, or
`async perform(scene, **given) -> dict`, which is a step and must be safe to repeat, or both.
"""
