"""What each axis of a tensor reads of the input: receptive fields, grids, causality and cost."""
