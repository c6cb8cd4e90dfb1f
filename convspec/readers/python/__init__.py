"""Models in Python files. Finding them runs nothing; building one runs the user's code."""
