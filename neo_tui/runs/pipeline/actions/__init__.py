"""The code that built-in pipelines call, one file for each action.

A file has one or both of two functions. `prepare(project, order) -> Order` blocks, and is called at
dispatch. `async perform(context, **given) -> dict` is a step, and must be safe to repeat.
"""
