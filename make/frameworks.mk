# Tests against the real frameworks, in an environment of their own: it takes several gigabytes.

# torchvision works only beside the torch that it was built for. PyPI's Linux builds of both bring CUDA
# libraries; for CPU builds, point PIP_EXTRA_INDEX_URL at PyTorch's own CPU index.
TORCH ?= torch==2.14.1 torchvision==0.29.1
# TensorFlow has a separate CPU build only for x86-64. Elsewhere the plain one is the CPU build.
TENSORFLOW ?= $(if $(filter x86_64,$(shell uname -m)),tensorflow-cpu,tensorflow)
FRAMEWORKS := $(TORCH) $(TENSORFLOW) "keras>=3.16" onnx onnxruntime timm expecttest einops h5py ruff
# The tests make a fork by editing its source.
FRAMEWORKS += ultralytics==8.4.190
# It would hold timm back, which its U-Nets do not use.
WITHOUT_DEPENDENCIES := dynamic-network-architectures
# Keras 2, which would bring a second TensorFlow.
WITHOUT_DEPENDENCIES += tf-keras

.PHONY: test-frameworks test-models

test-frameworks test-models: test-%: $(FRAMEWORKS_BIN)/.installed
	KERAS_BACKEND=tensorflow $(FRAMEWORKS_BIN)/python -m pytest -q -m $*

$(FRAMEWORKS_BIN)/.installed: pyproject.toml make/frameworks.mk
	$(PYTHON) -m venv .venv-frameworks
	$(FRAMEWORKS_BIN)/pip install --quiet --no-compile --editable ".[test]" $(FRAMEWORKS)
	$(FRAMEWORKS_BIN)/pip install --quiet --no-compile --no-deps $(WITHOUT_DEPENDENCIES)
	touch $@
