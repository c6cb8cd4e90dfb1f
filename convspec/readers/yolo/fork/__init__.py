"""Files for a fork, which has changed the parser or added modules.

`detect` reads such a file without running anything. With `--run-code`, `build` has the fork's own code build the rows,
and `traced` follows that model with the PyTorch reader, in place of `lower`.
"""
