// Finds the command that runs convspec for a folder. Until the workspace is trusted, nothing in it has a say.

const { execFile } = require("node:child_process");
const path = require("node:path");
const { promisify } = require("node:util");
const vscode = require("vscode");

const IN_ENVIRONMENT = process.platform === "win32" ? "Scripts/python.exe" : "bin/python";

/** That of the Python extension, if it is installed. */
async function pythonApi() {
  const extension = vscode.workspace.isTrusted && vscode.extensions.getExtension("ms-python.python");
  return extension ? extension.activate().then(undefined, () => undefined) : undefined;
}

async function interpreters(folder) {
  const root = vscode.workspace.isTrusted ? folder?.uri.fsPath : undefined;
  const chosen = vscode.workspace.getConfiguration("convspec", folder).get("python");
  if (chosen) return path.isAbsolute(chosen) ? [chosen] : root ? [path.join(root, chosen)] : [];
  const environments = (await pythonApi())?.environments;
  const active = await environments?.resolveEnvironment(environments.getActiveEnvironmentPath(folder?.uri));
  const own = root ? [".venv", "venv"].map((name) => path.join(root, name, IN_ENVIRONMENT)) : [];
  return [active?.executable.uri?.fsPath, ...own].filter(Boolean);
}

/** The first that works, as a list of words. `cwd` is outside the workspace, since Windows looks for programs there. */
async function findServer(folder, cwd, log) {
  // `-P` keeps a project's own `yaml.py` from standing in for the library.
  const pythons = (await interpreters(folder)).map((python) => ({
    words: [python, "-P", "-m", "convspec"],
    probe: ["-P", "-c", "import convspec.lsp, pygls"],
  }));
  for (const { words, probe } of [...pythons, { words: ["convspec"], probe: ["lsp", "--help"] }]) {
    try {
      await promisify(execFile)(words[0], probe, { cwd });
      return words;
    } catch (error) {
      log.info(`passing over ${words[0]}: ${error.message.trim().split("\n").pop()}`);
    }
  }
  return undefined;
}

module.exports = { findServer, pythonApi };
