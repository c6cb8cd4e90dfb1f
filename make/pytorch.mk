# The PyTorch reader against published models, as in `make sweep SWEEP="timm:swin,deit monai"`.
# Without `--all` it takes one model of each family.
SWEEP ?= --all

.PHONY: sweep compare-operators

sweep: $(FRAMEWORKS_BIN)/.zoo
	$(FRAMEWORKS_BIN)/python -m tools.sweep_models $(SWEEP)

compare-operators: $(FRAMEWORKS_BIN)/.installed
	$(FRAMEWORKS_BIN)/python -m tools.compare_operators

$(FRAMEWORKS_BIN)/.zoo: $(FRAMEWORKS_BIN)/.installed
	$(FRAMEWORKS_BIN)/pip install --quiet --no-compile $(TORCH) segmentation-models-pytorch spandrel monai transformers einops
	$(FRAMEWORKS_BIN)/pip install --quiet --no-compile --no-deps pytorchcv vit-pytorch
	touch $@
