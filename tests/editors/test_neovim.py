"""Neovim, with the lines that the manual gives."""

import json
import os
import re
import subprocess

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.editors

SETUP = re.search(r"```lua\n(.*?)```", (ROOT / "docs/editors.md").read_text("utf-8"), re.DOTALL)[1]
STEPS = """
vim.cmd("filetype on")
local function await(what, condition) assert(vim.wait(60000, condition, 20), what) end
local function errors() return vim.diagnostic.get(0, { severity = vim.diagnostic.severity.ERROR }) end
local function label(hint) return hint.inlay_hint.label end
local function hints() return vim.tbl_map(label, vim.lsp.inlay_hint.get({ bufnr = 0 })) end
vim.ui.select = function(items, _, choose) choose(items[1]) end

local seen = {}
for _, name in ipairs({ "net.yaml", "model.py" }) do
  vim.cmd.edit(name)
  await("a first answer", function() return #vim.diagnostic.get(0) > 0 end)
  vim.cmd("silent write")
  await("an error", function() return #errors() > 0 end)
  local found, before = errors()[1], vim.b.changedtick
  local marked = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})[1]
  vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
  vim.lsp.buf.code_action()
  await("the fix", function() return vim.b.changedtick > before end)
  vim.cmd("silent write")
  await("no error", function() return #errors() == 0 and #hints() == 4 end)
  seen[name] = { marked = marked, hints = hints() }
end
io.stdout:write(vim.json.encode(seen))
"""


def test_a_spec_and_a_model_are_mended_by_quick_fix(project, tmp_path):
    spec, model = project / "net.yaml", project / "model.py"
    spec.write_text(text := spec.read_text("utf-8").replace("join", "🙂é").replace("down2", "下"), "utf-8")
    (script := tmp_path / "steps.lua").write_text(SETUP.replace('"lsp" }', '"lsp", "--run-code" }') + STEPS)
    homes = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    env = os.environ | homes | {"PATH": f"{project}/.venv/bin:{os.environ['PATH']}"}
    seen = json.loads(
        subprocess.check_output(["nvim", "--clean", "-n", "-l", script], cwd=project, env=env, timeout=300)
    )
    assert seen["net.yaml"]["marked"] == "[down1, up]"
    assert seen["net.yaml"]["hints"] == ["[1, 16, 32, 32]", "[1, 32, 16, 16]", "[1, 32, 32, 32]", "[1, 48, 32, 32]"]
    assert spec.read_text("utf-8") == text.replace("stride: 3", "stride: 2")
    assert seen["model.py"]["marked"] == "self.fc1(x.flatten(1))"
    assert seen["model.py"]["hints"] == ["[N, 6, 12, 12]", "[N, 16, 4, 4]", "[N, 120]", "[N, 10]"]
    assert "nn.Linear(16 * 4 * 4, 120)" in model.read_text("utf-8")
