"""What the PyTorch and Keras writers share.

`program` turns each layer into statements, through the `CodeStep` of the target framework. Most layers write
themselves with its operations. Convolutions, pooling, resizing and norms take more, so each target has `translations`.
`scopes` groups the statements as the spec's blocks do, and lets blocks that differ only in settings share a definition.
`definitions` puts the file together.
"""
