"""A Hugging Face Hub on loopback, with as much of its interface as a download uses."""

import contextlib
import hashlib
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "a" * 40


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        match = re.match(r"(/api/models)?/([^/]+/[^/]+)/(revision|tree|resolve)/[^/?]+/?([^?]*)", self.path)
        folder = match and self.server.repositories.get(match[2])
        if not folder or match[4] in self.server.withheld:
            return self.reply(404, b"{}", {"X-Error-Code": "EntryNotFound" if folder else "RepoNotFound"})
        files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
        names = {name: hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest() for name, data in files.items()}
        if match[3] == "resolve":
            return self.reply(200, files[match[4]], {"ETag": f'"{names[match[4]]}"', "X-Repo-Commit": COMMIT})
        tree = [{"type": "file", "path": name, "size": len(files[name]), "oid": names[name]} for name in files]
        about = {"id": match[2], "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        return self.reply(200, json.dumps(tree if match[3] == "tree" else about).encode(), {})

    do_HEAD = do_GET

    def reply(self, status, body, headers):
        self.send_response(status)
        for header in {"Content-Length": len(body), **headers}.items():
            self.send_header(*header)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextlib.contextmanager
def serving(repositories, home):
    """`repositories` are folders by name. The server's `environment` points a new process at it, and nowhere else."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repositories, server.requests, server.withheld = repositories, [], set()
        kept = {name: value for name, value in os.environ.items() if not re.match("(?i)HF_|.*_PROXY", name)}
        server.environment = kept | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(home),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_XET": "1",
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
