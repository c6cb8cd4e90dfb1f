"""An editor of the plainest kind, which speaks the protocol to `convspec lsp` without the server's own library."""

import json
import queue
import re
import subprocess
import sys
import threading
from pathlib import Path

PATIENCE = 60
_UNITS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Editor:
    """Files are named relative to `root`. `published` has each one's latest diagnostics."""

    def __init__(self, root, *options, encoding="utf-16", env=None, **initialize):
        command = [sys.executable, "-P", "-m", "convspec", "lsp", *options]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env)
        self.root, self.texts, self.published = Path(root), {}, {}
        self._codec, self._width = _UNITS[encoding]
        self._count, self._inbox = 0, queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()
        able = {"general": {"positionEncodings": [encoding]}}
        self.request("initialize", processId=None, rootUri=self.root.as_uri(), capabilities=able, **initialize)
        self.notify("initialized")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            try:
                self.request("shutdown")
                self.notify("exit")
                assert self.process.wait(PATIENCE) == 0
            finally:
                self.process.kill()

    # The protocol

    def _listen(self):
        stream = self.process.stdout
        while header := b"".join(iter(lambda: (stream.readline() or b"\r\n").removesuffix(b"\r\n"), b"")):
            self._inbox.put(json.loads(stream.read(int(re.match(rb"Content-Length: (\d+)", header)[1]))))
        self._inbox.put(None)

    def _send(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self.process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self.process.stdin.flush()

    def _receive(self):
        message = self._inbox.get(timeout=PATIENCE)
        assert message is not None, "the server has stopped"
        assert "error" not in message and message.get("method") != "window/showMessage", message
        if message.get("method") == "textDocument/publishDiagnostics":
            self.published[message["params"]["uri"]] = message["params"]["diagnostics"]
        return message

    def notify(self, method, **params):
        self._send(method, params if method != "exit" else None)

    def request(self, method, **params):
        self._count += 1
        self._send(method, params or None, id=self._count)
        while (message := self._receive()).get("id") != self._count:
            pass
        return message["result"]

    def uri(self, name):
        return (self.root / name).as_uri()

    def ask(self, method, name, **params):
        return self.request(f"textDocument/{method}", textDocument={"uri": self.uri(name)}, **params)

    def diagnostics(self, name):
        """The next that are published for the file."""
        while self._receive().get("params", {}).get("uri") != self.uri(name):
            pass
        return self.published[self.uri(name)]

    # What a user does

    def open(self, name, text, *, wait=True):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text, "utf-8", "replace", newline="")
        self.texts[name] = text
        self.notify(
            "textDocument/didOpen", textDocument={"uri": self.uri(name), "languageId": "", "version": 0, "text": text}
        )
        return self.diagnostics(name) if wait else None

    def type(self, name, text):
        self.texts[name], self._count = text, self._count + 1
        document = {"uri": self.uri(name), "version": self._count}
        self.notify("textDocument/didChange", textDocument=document, contentChanges=[{"text": text}])

    def save(self, name):
        (self.root / name).write_text(self.texts[name], "utf-8", newline="")
        self.notify("textDocument/didSave", textDocument={"uri": self.uri(name)})

    def close(self, name):
        self.notify("textDocument/didClose", textDocument={"uri": self.uri(name)})
        return self.diagnostics(name)

    def hints(self, name):
        """The lines that have any, with each in place between « and »."""
        whole = {"start": {"line": 0, "character": 0}, "end": {"line": 10**6, "character": 0}}
        text = self.texts[name]
        hints = [
            (self.offset(name, hint["position"]), hint["label"]) for hint in self.ask("inlayHint", name, range=whole)
        ]
        for offset, label in sorted(hints, reverse=True):
            text = f"{text[:offset]}«{label}»{text[offset:]}"
        return [line.strip() for line in re.split("[\r\n]", text) if "«" in line]

    def hover(self, name, words):
        found = self.ask("hover", name, position=self.position(name, self.texts[name].index(words)))
        return found and found["contents"]["value"]

    def fixes(self, name, place):
        return self.ask("codeAction", name, range=place, context={"diagnostics": []})

    def apply(self, fix):
        for name, text in self.texts.items():
            edits = fix["edit"]["changes"].get(self.uri(name), ())
            for start, end, new in sorted(
                ((*self.offsets(name, e["range"]), e["newText"]) for e in edits), reverse=True
            ):
                text = text[:start] + new + text[end:]
            if edits:
                self.type(name, text)

    # Positions, counted by encoding the text

    def position(self, name, offset):
        *earlier, last = re.split("\r\n|[\r\n]", self.texts[name][:offset])
        return {"line": len(earlier), "character": len(last.encode(self._codec, "surrogatepass")) // self._width}

    def offset(self, name, position):
        lines = re.split("(?<=\n)|(?<=\r)(?!\n)", self.texts[name])
        before = lines[position["line"]].encode(self._codec, "surrogatepass")[: position["character"] * self._width]
        return sum(map(len, lines[: position["line"]])) + len(before.decode(self._codec, "surrogatepass"))

    def offsets(self, name, place):
        return self.offset(name, place["start"]), self.offset(name, place["end"])

    def at(self, name, place):
        return self.texts[name][slice(*self.offsets(name, place))]
