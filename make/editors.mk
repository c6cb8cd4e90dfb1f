# The extension for VS Code, and tests in real editors. Both need Node.js 20 or later.
VSIX := dist/convspec.vsix
EDITORS ?= .venv-editors

.PHONY: vsix test-editors bench-editor

vsix: $(VSIX)

$(VSIX): $(wildcard editors/vscode/*.js editors/vscode/*.json editors/vscode/*.md)
	mkdir -p $(@D)
	cd editors/vscode && npm ci --no-audit --no-fund && \
		npx --yes @vscode/vsce@3.6.0 package --allow-missing-repository --skip-license --out $(abspath $@)

# It also needs `chromium` on the PATH. Screenshots are left in build/editors/.
test-editors: $(VSIX) $(EDITORS)/bin/nvim $(FRAMEWORKS_BIN)/.installed
	$(FRAMEWORKS_BIN)/pip install --quiet playwright
	PATH="$(abspath $(EDITORS)/bin):$$PATH" $(FRAMEWORKS_BIN)/python -m pytest -q -m editors

$(EDITORS)/bin/nvim:
	micromamba create --yes --quiet --prefix $(abspath $(EDITORS)) --channel conda-forge nvim code-server

bench-editor: $(FRAMEWORKS_BIN)/.installed
	PYTHONPATH=. $(FRAMEWORKS_BIN)/python benchmarks/editor.py
