"""What the functions in `modules` are written with: the call that adds layers, and the types of arguments."""
