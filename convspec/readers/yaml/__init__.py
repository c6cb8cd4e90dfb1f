"""YAML with lines and columns, for the readers of specs and YOLO files."""
