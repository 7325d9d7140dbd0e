"""A stand-in for the Hugging Face Hub on loopback: enough of it to download and upload datasets."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlparse


class Hub:
    """The state of the stand-in, which tests set and inspect.

    Attributes:
        repos: The content of each file by its path, for each repo by its name.
        private: Whether each repo is private.
        gated: The repos that refuse every request.
        endpoint: The server's URL.
        requests: The path of each request.
        commits: The paths that each commit touched.
        commit_failures: The HTTP statuses with which to answer the next commits.
        read_only: The repos that refuse uploads.
        before_commits: Functions of which one is called as each commit arrives, to act in between.
    """

    def __init__(self):
        self.repos = {}
        self.private = {}
        self.gated = set()
        self.endpoint = None
        self.requests = []
        self.commits = []
        self.commit_failures = []
        self.read_only = set()
        self.before_commits = []

    def commit(self, repo):
        """Return the repo's commit hash, which changes with its content."""
        return hashlib.sha1(repr(sorted(self.repos[repo].items())).encode()).hexdigest()

    def environment(self, home):
        """Return the variables that point a child process at this Hub, with its cache in `home`."""
        return {"HF_ENDPOINT": self.endpoint, "HF_HOME": str(home), "HF_HUB_DISABLE_XET": "1"}


@contextmanager
def running_hub():
    hub = Hub()
    server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"hub": hub}))
    hub.endpoint = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield hub
    finally:
        server.shutdown()
        server.server_close()


class _Handler(BaseHTTPRequestHandler):
    """Answers `[/api][/datasets|/models]/OWNER/NAME/ACTION/REVISION/PATH` with the method named ACTION."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urlparse(self.path)
        self.hub.requests.append(url.path)
        self.query = parse_qs(url.query)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if url.path == "/api/validate-yaml":
            return self.reply({})
        if url.path == "/api/repos/create":
            return self.create()
        match = re.fullmatch(
            r"(?:/api)?(?:/datasets|/models)?/([^/]+/[^/]+)/?([^/]*)/?[^/]*/?(.*)", url.path
        )
        if match and match[1] in self.hub.gated:
            return self.reply(b"", 401, {"X-Error-Code": "GatedRepo"})
        if not match or match[1] not in self.hub.repos:
            return self.reply(b"", 404, {"X-Error-Code": "RepoNotFound"})
        self.repo, self.files = match[1], self.hub.repos[match[1]]
        action = (match[2] or "revision").replace("-", "_")
        getattr(self, action)(unquote(match[3]))

    do_HEAD = do_POST = do_GET

    def reply(self, content, status=200, headers=None):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def resolve(self, path):
        headers = {"X-Repo-Commit": self.hub.commit(self.repo)}
        if path not in self.files:
            return self.reply(b"", 404, headers | {"X-Error-Code": "EntryNotFound"})
        data = self.files[path]
        headers["ETag"] = f'"{hashlib.sha1(data).hexdigest()}"'
        if part := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", "")):
            return self.reply(data[int(part[1]) : int(part[2] or len(data)) + 1], 206, headers)
        self.reply(data, 200, headers)

    def revision(self, _):
        siblings = [{"rfilename": path} for path in self.files]
        private = self.hub.private.get(self.repo, False)
        sha = self.hub.commit(self.repo)
        self.reply({"id": self.repo, "sha": sha, "siblings": siblings, "private": private})

    def entries(self):
        folders = {path[: m.start()] for path in self.files for m in re.finditer("/", path)}
        entries = [{"type": "directory", "path": path, "oid": "0" * 40} for path in sorted(folders)]
        for path, data in self.files.items():
            entry = {"path": path, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            # The Hub keeps these outside git, and lists their SHA-256.
            if path.endswith(".parquet"):
                digest = hashlib.sha256(data).hexdigest()
                entry["lfs"] = {"oid": digest, "size": len(data), "pointerSize": 130}
            entries.append({"type": "file", **entry})
        return entries

    def tree(self, folder):
        prefix = f"{folder}/" if folder else ""
        entries = [entry for entry in self.entries() if entry["path"].startswith(prefix)]
        if folder and not entries:
            return self.reply(b"", 404, {"X-Error-Code": "EntryNotFound"})
        if self.query.get("recursive", [""])[0].lower() != "true":
            entries = [entry for entry in entries if "/" not in entry["path"][len(prefix) :]]
        self.reply(entries)

    def paths_info(self, _):
        paths = parse_qs(self.body.decode()).get("paths", [])
        self.reply([entry for entry in self.entries() if entry["path"] in paths])

    def create(self):
        request = json.loads(self.body)
        repo = f"{request['organization']}/{request['name']}"
        self.hub.repos.setdefault(repo, {})
        is_private = request.get("private") or request.get("visibility") == "private"
        self.hub.private.setdefault(repo, is_private)
        self.reply({"url": f"{self.hub.endpoint}/datasets/{repo}"})

    def preupload(self, _):
        if self.repo in self.hub.read_only:
            return self.reply({"error": "You may not write here"}, 403)
        modes = {"uploadMode": "regular", "shouldIgnore": False}
        self.reply(
            {"files": [{"path": f["path"], **modes} for f in json.loads(self.body)["files"]]}
        )

    def commit(self, _):
        if self.hub.commit_failures:
            return self.reply({"error": "Refused"}, self.hub.commit_failures.pop(0))
        if self.hub.before_commits:
            self.hub.before_commits.pop(0)()
        header, *operations = map(json.loads, self.body.splitlines())
        if header["value"].get("parentCommit") not in (None, self.hub.commit(self.repo)):
            return self.reply({"error": "A commit has happened since"}, 412)
        self.hub.commits.append([operation["value"]["path"] for operation in operations])
        large = {hashlib.sha256(data).hexdigest(): data for data in self.files.values()}
        for operation in operations:
            if operation["key"] == "lfsFile":
                self.files[operation["value"]["path"]] = large[operation["value"]["oid"]]
            elif operation["key"] == "file":
                self.files[operation["value"]["path"]] = base64.b64decode(
                    operation["value"]["content"]
                )
            elif operation["key"] == "deletedFile":
                del self.files[operation["value"]["path"]]
        sha = self.hub.commit(self.repo)
        self.reply(
            {
                "commitOid": sha,
                "commitUrl": f"{self.hub.endpoint}/datasets/{self.repo}/commit/{sha}",
            }
        )
