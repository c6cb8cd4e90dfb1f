"""Scripts for contributors: the hunts, recorders, generators and fuzzers. The make targets run them."""
