"""The packaged extension in code-server, which is VS Code in a browser, driven by keys and the mouse."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import ROOT

pytestmark = pytest.mark.editors
expect.set_options(timeout=60_000)

SHOTS = ROOT / "build/editors"
PLAIN = {
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Default Light Modern",
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.activityBar.location": "hidden",
    "workbench.enableExperiments": False,
    "telemetry.telemetryLevel": "off",
    "extensions.autoCheckUpdates": False,
    "chat.disableAIFeatures": True,
    "breadcrumbs.enabled": False,
    "editor.minimap.enabled": False,
    "editor.wordBasedSuggestions": "off",
    "files.autoSave": "off",
    "security.workspace.trust.startupPrompt": "never",
}


@contextmanager
def window(project, settings):
    home, password = project.parent, secrets.token_hex()
    (home / "User").mkdir()
    (home / "User/settings.json").write_text(json.dumps(PLAIN | settings))
    path = os.pathsep.join(each for each in os.get_exec_path() if not Path(each, "convspec").exists())
    env = os.environ | {"PATH": path, "PASSWORD": password, "EXTENSIONS_GALLERY": "{}", "XDG_CONFIG_HOME": str(home)}
    command = [shutil.which("code-server"), "--user-data-dir", home, "--extensions-dir", home / "extensions"]
    subprocess.run([*command, "--install-extension", ROOT / "dist/convspec.vsix"], env=env, check=True)
    # The other built-in extensions run code, some of which calls its makers whatever the settings say.
    built_in = Path(command[0]).parents[1] / "share/code-server/lib/vscode/extensions"
    for name in ("python", "yaml", "theme-defaults", "theme-seti"):
        shutil.copytree(built_in / name, home / "built-in" / name)
    command += ["--builtin-extensions-dir", home / "built-in"]
    command += ["--bind-addr", "127.0.0.1:0", "--disable-telemetry", "--disable-update-check"]
    with (log := home / "log").open("w") as file:
        server = subprocess.Popen(command, env=env, stdout=file, start_new_session=True)
    try:
        address = eventually(lambda: re.search(r"listening on (http://\S+)", log.read_text()))[1]
        with sync_playwright() as playwright:
            only_here = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_here])
            page = browser.new_page(viewport={"width": 1200, "height": 720})
            page.set_default_timeout(60_000)
            page.request.post(f"{address}login", form={"password": password})
            page.goto(f"{address}?{urlencode({'folder': project})}")
            try:
                yield page
            finally:
                page.screenshot(path=SHOTS / "last.png")
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def eventually(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


def show(page, name):
    page.locator(".explorer-item", has_text=name).dblclick()
    expect(page.locator(".tab.active")).to_contain_text(name)


def trust(page):
    page.locator("#status\\.workspaceTrust").click()
    page.get_by_role("button", name=re.compile(r"^Trust\b")).first.click()
    expect(page.locator("#status\\.workspaceTrust")).to_be_hidden()
    page.locator(".monaco-modal-editor-block").get_by_role("button", name=re.compile("^Close")).first.click()


def word(page, text):
    """The middle of some text in the editor."""
    box = page.locator(".view-line span span", has_text=text).last.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def hover(page, text, shown):
    page.mouse.move(0, 0)
    page.mouse.move(*word(page, text), steps=3)
    expect(page.locator(".monaco-hover:visible").first).to_contain_text(shown)


def mend(page, text, title, shot):
    page.mouse.click(*word(page, text))
    page.mouse.move(0, 0)
    expect(page.locator(".monaco-editor [class*=lightbulb]:visible").first).to_be_visible()
    page.keyboard.press("Control+.")
    expect(page.locator(".action-widget .focused")).to_contain_text(title)
    page.screenshot(path=SHOTS / shot)
    page.keyboard.press("Enter")


def test_a_spec_and_a_model_are_mended_by_quick_fix_once_the_workspace_is_trusted(project):
    with window(project, {"convspec.runCode": True}) as page:
        lines, errors = page.locator(".view-lines").first, page.locator(".squiggly-error")
        show(page, "net.yaml")
        expect(page.locator(".notification-toast", has_text="once you trust this workspace")).to_be_visible()
        assert not (project.parent / "ran").exists()
        trust(page)
        show(page, "net.yaml")
        expect(errors).to_have_count(1)
        hover(page, "down1", "cannot concatenate height 32 with height 22")
        page.screenshot(path=SHOTS / "spec-error.png")
        mend(page, "down1", "stride: 2", "spec-fix.png")
        expect(errors).to_have_count(0)
        expect(lines).to_contain_text("[1, 48, 32, 32]")
        page.keyboard.press("Control+End")
        page.keyboard.insert_text("  - {type: max_p")
        page.keyboard.press("Control+Space")
        expect(page.locator(".suggest-widget")).to_contain_text("max_pool2d")
        page.screenshot(path=SHOTS / "spec-completion.png")
        page.keyboard.press("Escape")

        show(page, "model.py")
        expect(page.locator(".squiggly-hint")).to_have_count(1)
        page.keyboard.press("Control+s")
        expect(errors).to_have_count(1)
        expect(lines).to_contain_text("[N, 16, 4, 4]")
        hover(page, "flatten", "takes 400 features, but 256 come in")
        page.screenshot(path=SHOTS / "model-error.png")
        mend(page, "flatten", "16 * 4 * 4", "model-fix.png")
        expect(lines).to_contain_text("16 * 4 * 4")
        page.keyboard.press("Control+s")
        expect(errors).to_have_count(0)
        expect(lines).to_contain_text("[N, 10]")
        assert "nn.Linear(16 * 4 * 4, 120)" in (project / "model.py").read_text("utf-8")
        hover(page, "LeNet", "28 to 31")
        page.screenshot(path=SHOTS / "model-mended.png")


def test_a_workspaces_own_settings_cannot_allow_code_to_run(project):
    (project / ".vscode").mkdir()
    (project / ".venv").rename(project / "env")
    (project / ".vscode/settings.json").write_text('{"convspec.runCode": true, "convspec.python": "env/bin/python"}')
    with window(project, {}) as page:
        show(page, "model.py")
        expect(page.locator(".notification-toast", has_text="once you trust this workspace")).to_be_visible()
        assert not (project.parent / "ran").exists()
        trust(page)
        show(page, "model.py")
        expect(page.locator(".squiggly-hint")).to_have_count(1)
        page.mouse.move(*(page.locator(".squiggly-hint").bounding_box()[key] + 6 for key in "xy"), steps=3)
        expect(page.locator(".monaco-hover:visible").first).to_contain_text("that would run its code")
