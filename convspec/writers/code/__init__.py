"""What the PyTorch and Keras writers share.

`program` turns each layer into statements, through a target's `Step`. Most layers write themselves with its
operations. Windows, borders, resizing and norms take more than that, so each target has translations for them.
`scopes` groups the statements as the spec's blocks do, `variants` lets blocks that differ only in settings share a
definition, and `definitions` puts the file together.
"""
