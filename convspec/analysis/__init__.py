"""Decides what a graph requires: which sizes work, what fails, and at which sizes."""
