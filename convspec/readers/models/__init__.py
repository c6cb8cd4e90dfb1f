"""The models in a Python file: finding them, which runs nothing, and building each for its framework's reader."""
