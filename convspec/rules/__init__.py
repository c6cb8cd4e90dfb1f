"""Lint rules: what runs, but is probably not what was meant.

A rule is a module in `checks/`, named after it, with a function `check` and its page of the manual for a docstring.
Nothing lists them.
"""
