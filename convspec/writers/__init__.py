"""Writers: each module's `write(network)` gives a file's text, or raises `NetworkError` with the reason."""

TARGETS = ("spec", "pytorch", "keras")
SIZES_AS_CODE = ("python", "torch-export")
