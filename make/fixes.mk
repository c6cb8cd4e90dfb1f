# The share of one-number slips that `check --fix` undoes, as in `make slips SLIPS="--seed 2 --verbose"`.
SLIPS ?=

.PHONY: slips slips-python

slips: $(BIN)/.installed
	$(BIN)/python -m tools.slips $(SLIPS)

slips-python: .venv-frameworks/bin/.installed
	.venv-frameworks/bin/python -m tools.slips --kind Python $(SLIPS)
