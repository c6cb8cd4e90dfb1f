.PHONY: hunt compare-layers layer-answers layer-reference

# Random branching networks: convspec's verdict for every size against real runs, size by size.
hunt: $(BIN)/.test $(FRAMEWORKS_BIN)/.installed
	$(BIN)/python -m tools.hunt 10000
	$(FRAMEWORKS_BIN)/python -m tools.hunt_pytorch 500
	$(FRAMEWORKS_BIN)/python -m tools.hunt_onnx 5000
	$(FRAMEWORKS_BIN)/python -m tools.hunt_modules 1000
	$(FRAMEWORKS_BIN)/python -m tools.hunt_strides 12000 100000

# Random single layers against each real framework.
compare-layers: $(FRAMEWORKS_BIN)/.installed
	$(FRAMEWORKS_BIN)/python -m tools.compare_layers pytorch
	$(FRAMEWORKS_BIN)/python -m tools.compare_layers onnx
	$(FRAMEWORKS_BIN)/python -m tools.compare_layers keras

layer-answers: $(FRAMEWORKS_BIN)/.installed
	$(FRAMEWORKS_BIN)/python -m tools.record_layers > tests/data/layer_answers.jsonl

layer-reference: $(BIN)/.installed
	$(BIN)/python -m tools.layer_reference > docs/layers.md
