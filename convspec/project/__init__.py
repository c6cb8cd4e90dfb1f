"""Checking a user's project: which files to look at, under which settings, and which findings to show."""
