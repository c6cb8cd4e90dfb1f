# Coverage-guided fuzzing of the parsers, as in `make fuzz FUZZ_TARGETS=spec FUZZ_SECONDS=60`.
# A find stops the run and is saved in build/fuzz/; add it to tests/readers/test_finds.py.
FUZZ_TARGETS ?= expressions spec yolo nnunet keras write python target
FUZZ_SECONDS ?= 600

.PHONY: fuzz

fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS))

fuzz-%: $(BIN)/.fuzz
	$(BIN)/python -m tools.fuzz $* $(FUZZ_SECONDS)

$(BIN)/.fuzz: $(BIN)/.test
	$(BIN)/pip install --quiet "atheris>=2.3"
	touch $@
