# Specs are timed with only convspec's own dependencies. Models, and the peers, are timed among the frameworks.
# `make bench BENCH=models` prints one table.
BENCH ?=

.PHONY: bench

bench: $(BIN)/.installed $(FRAMEWORKS_BIN)/.peers
	$(BIN)/python benchmarks/run.py --peers $(FRAMEWORKS_BIN)/python $(BENCH)

$(FRAMEWORKS_BIN)/.peers: $(FRAMEWORKS_BIN)/.installed make/bench.mk
	$(FRAMEWORKS_BIN)/pip install --quiet $(TORCH) torchinfo
	touch $@
