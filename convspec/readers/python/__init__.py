"""Python source, apart from any framework: reading it, editing it, and running only the statements that are needed."""
