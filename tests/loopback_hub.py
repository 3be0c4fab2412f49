"""As much of the Hub as the real client needs to push and to pull. Only the owner "public" has public repositories."""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_dummy"


def commit_of(files):
    return hashlib.sha1(repr(sorted((name, hash(data)) for name, data in files.items())).encode()).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, body, status=200, **headers):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(data)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(data * (self.command != "HEAD"))

    def do_POST(self):
        body, path, repos = self.rfile.read(int(self.headers["Content-Length"] or 0)), self.path, self.server.repos
        if path == "/api/repos/create":
            repo = "{organization}/{name}".format(**json.loads(body))
            repos.setdefault(repo, {"main": {}})
            return self.reply({"url": f"{self.server.address}/{repo}"})
        if not (match := re.fullmatch(r"/api/models/(\w+/[\w-]+)/(\w+)/(\w+)", path)):
            return self.reply({})
        repo, action, branch = match.groups()
        if action == "preupload":
            files = json.loads(body)["files"]
            return self.reply({"files": [{**file, "uploadMode": "regular", "shouldIgnore": False} for file in files]})
        files = dict(repos[repo].get(branch, repos[repo]["main"]))
        for line in map(json.loads, body.splitlines()):
            if line.get("key") == "file":
                files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
        repos[repo][branch] = repos[repo][commit_of(files)] = files
        return self.reply({"commitUrl": f"{self.server.address}/{repo}/commit/1", "commitOid": commit_of(files)})

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        match = re.fullmatch(r"(?:/api/models)?/(\w+/[\w-]+)(?:/(resolve|tree|revision)/(\w+)/?(.*))?", path)
        if not match or match[1] not in self.server.repos or self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply({}, 404, X_Error_Code="RepoNotFound")
        repo, action, revision, name = match.groups()
        if (files := self.server.repos[repo].get(revision or "main")) is None:
            return self.reply({}, 404, X_Error_Code="RevisionNotFound")
        commit = commit_of(files)
        if action == "tree":
            inside = (own for own in files if not name or own.startswith(f"{name}/"))
            return self.reply([{"type": "file", "path": own, "size": len(files[own]), "oid": "0"} for own in inside])
        if action != "resolve":
            return self.reply(
                {
                    "id": repo,
                    "sha": commit,
                    "private": not repo.startswith("public/"),
                    "siblings": [{"rfilename": own} for own in files],
                }
            )
        if name not in files:
            return self.reply({}, 404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        return self.reply(files[name], ETag=f'"{hashlib.sha1(files[name]).hexdigest()}"', X_Repo_Commit=commit)

    do_HEAD = do_GET


def serve():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.repos, server.address = {}, f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server
