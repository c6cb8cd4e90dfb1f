// Starts one `convspec lsp` for each workspace folder, when a file in it is first opened.

const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");
const { findServer, pythonApi } = require("./interpreter");

const LANGUAGES = ["yaml", "json", "python"];
const MISSING =
  "convspec was not found with its extra `lsp`. Install it in the project's environment, or set `convspec.python`.";
const UNTRUSTED = "The project's environment is used only once you trust this workspace.";

/** By the folder's URI, or "" in a window with no folder: a promise of its client, or of nothing if there is no server. */
const clients = new Map();
let home, log, hasWarned;

async function activate(context) {
  home = context.extensionPath;
  log = vscode.window.createOutputChannel("convspec", { log: true });
  context.subscriptions.push(
    log,
    vscode.commands.registerCommand("convspec.restart", restart),
    vscode.workspace.onDidOpenTextDocument(serve),
    vscode.workspace.onDidChangeWorkspaceFolders(restart),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("convspec") && restart()),
    vscode.workspace.onDidGrantWorkspaceTrust(() => watchInterpreter(context).then(restart)),
  );
  await watchInterpreter(context);
  vscode.workspace.textDocuments.forEach(serve);
}

async function watchInterpreter(context) {
  const python = await pythonApi();
  if (python) context.subscriptions.push(python.environments.onDidChangeActiveEnvironmentPath(restart));
}

async function serve(document) {
  if (document.uri.scheme !== "file" || !LANGUAGES.includes(document.languageId)) return;
  const folder = outermostFolder(document.uri);
  if (!folder && vscode.workspace.workspaceFolders?.length) return;
  const key = folder?.uri.toString() ?? "";
  if (!clients.has(key)) clients.set(key, start(folder));
  // Most YAML and Python has nothing to do with convspec, so only a file that names it is reason to speak up.
  if (!(await clients.get(key)) && !hasWarned && /^(#\s*)?convspec\s*:/m.test(document.getText())) {
    hasWarned = true;
    vscode.window.showWarningMessage(vscode.workspace.isTrusted ? MISSING : `${MISSING} ${UNTRUSTED}`);
  }
}

/** A folder inside another is served with it, or its files would be marked twice. */
function outermostFolder(uri) {
  const folder = vscode.workspace.getWorkspaceFolder(uri);
  const parent = folder && vscode.Uri.joinPath(folder.uri, "..");
  return (parent && parent.path !== folder.uri.path && outermostFolder(parent)) || folder;
}

async function start(folder) {
  const found = await findServer(folder, home, log);
  if (!found) return undefined;
  const runCode = vscode.workspace.isTrusted && vscode.workspace.getConfiguration("convspec").inspect("runCode").globalValue;
  const [command, ...args] = [...found, "lsp", ...(runCode === true ? ["--run-code"] : [])];
  log.info(`starting ${[command, ...args].join(" ")}`);
  const pattern = folder && { baseUri: folder.uri.toString(), pattern: "**/*" };
  const settings = vscode.workspace.createFileSystemWatcher("**/pyproject.toml");
  const client = new LanguageClient(
    "convspec",
    { command, args, options: { cwd: home } },
    {
      documentSelector: LANGUAGES.map((language) => ({ scheme: "file", language, pattern })),
      workspaceFolder: folder,
      synchronize: { fileEvents: settings },
      outputChannel: log,
    },
  );
  await client.start().catch(() => {}); // the client has told the user why
  return { dispose: () => client.dispose().finally(() => settings.dispose()) };
}

async function deactivate() {
  const running = [...clients.values()];
  clients.clear();
  await Promise.allSettled(running.map(async (client) => (await client)?.dispose()));
}

async function restart() {
  await deactivate();
  hasWarned = false;
  vscode.workspace.textDocuments.forEach(serve);
}

module.exports = { activate, deactivate };
