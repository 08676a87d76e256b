"""A Hugging Face hub on loopback, with a file store on a second origin and scripted faults."""

import hashlib
import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


def in_lfs(name):
    return name.endswith((".gguf", ".safetensors"))


def checksum(name, data):
    if in_lfs(name):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


@dataclass
class Repo:
    files: dict
    private: bool = False
    gated: bool = False
    false_commit: str = ""
    false_entries: dict = field(default_factory=dict)  # by file name, what its listing should say

    @property
    def commit(self):
        return self.false_commit or hashlib.sha1(repr(self.tree()).encode()).hexdigest()

    def tree(self, masked=False):
        folders = sorted({name.rpartition("/")[0] for name in self.files} - {""})
        entries = [{"type": "directory", "oid": "0" * 40, "size": 0, "path": f} for f in folders]
        for name, data in self.files.items():
            entry = {"type": "file", "oid": checksum("", data), "size": len(data), "path": name}
            if in_lfs(name):
                oid = "*" * 64 if masked else checksum(name, data)
                entry["lfs"] = {"oid": oid, "size": len(data), "pointerSize": 134}
            entries.append(entry | self.false_entries.get(name, {}))
        return entries


@dataclass
class Request:
    method: str
    at_store: bool
    path: str
    authorization: str
    range: str


@dataclass
class Fault:
    """What goes wrong with one answer."""

    status: int = 0
    headers: dict = field(default_factory=dict)
    body: bytes | None = None  # in place of the right one
    cut_after: int | None = None  # bytes
    hold: bool = False  # at the cut, wait for `MockHub.release` and then send the rest
    no_length: bool = False
    ignore_range: bool = False
    range_shift: int = 0


class MockHub:
    TOKEN = "hf_mock0token"

    def __init__(self, tls=None):
        self.repos = {}
        self.renamed = {}
        self.requests = []
        self.page_size = 1000
        self.pages_at_store = False
        self.release = threading.Event()
        self._faults = {}
        self._servers = []
        self.url = self._serve(tls, at_store=False)
        self.store_url = self._serve(tls, at_store=True)

    def _serve(self, tls, at_store):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.hub, server.at_store = self, at_store
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._servers.append(server)
        return f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"

    def close(self):
        self.release.set()
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def add(self, name, files, **options):
        self.repos[name] = Repo(dict(files), **options)
        return self.repos[name]

    def fail(self, target, *faults):
        """Spoils the next answers for `target`: "revision", "tree" or a file's name."""
        self._faults[target] = list(faults)

    def next_fault(self, target):
        faults = self._faults.get(target)
        return faults.pop(0) if faults else Fault()

    def downloads(self, name):
        """The Range header of each request that reached the bytes of a file."""
        return [
            request.range
            for request in self.requests
            if request.method == "GET"
            and request.path.endswith("/" + name)
            and request.at_store == in_lfs(name)
        ]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        hub, at_store = self.server.hub, self.server.at_store
        path = unquote(urlsplit(self.path).path)
        token = self.headers.get("Authorization", "")
        hub.requests.append(
            Request(self.command, at_store, path, token, self.headers.get("Range", ""))
        )
        owner, repo_name, action, revision, *rest = path.removeprefix("/api/models").split("/")[1:]
        name = f"{owner}/{repo_name}"
        if name in hub.renamed:
            return self.answer(307, {"Location": self.path.replace(name, hub.renamed[name])})

        repo = hub.repos.get(name)
        allowed = at_store or token == f"Bearer {hub.TOKEN}"
        if token and not allowed:
            message = "Invalid credentials in Authorization header"
            return self.answer(401, {"X-Error-Message": message})
        if repo is None or (repo.private and not allowed):
            return self.answer(404 if token else 401, {"X-Error-Code": "RepoNotFound"})
        if revision not in ("main", repo.commit):
            return self.answer(404, {"X-Error-Code": "RevisionNotFound"})

        if action == "revision":
            siblings = [{"rfilename": file} for file in repo.files]
            info = {"id": name, "sha": repo.commit, "siblings": siblings}
            return self.answer(200, {}, json.dumps(info).encode(), hub.next_fault("revision"))
        if action == "tree":
            return self.send_tree(hub, repo.tree(masked=repo.gated and not allowed))
        if repo.gated and not allowed:
            return self.answer(401, {"X-Error-Code": "GatedRepo"})
        return self.send_file(hub, repo, "/".join(rest))

    def send_tree(self, hub, entries):
        address = urlsplit(self.path)
        query = parse_qs(address.query)
        if query.get("recursive", [""])[0].lower() != "true":
            entries = [entry for entry in entries if "/" not in entry["path"]]
        start = int(query.get("cursor", [0])[0])
        end = start + hub.page_size
        headers = {}
        if end < len(entries):
            origin = hub.store_url if hub.pages_at_store else hub.url
            headers["Link"] = f'<{origin}{address.path}?recursive=true&cursor={end}>; rel="next"'
        self.answer(200, headers, json.dumps(entries[start:end]).encode(), hub.next_fault("tree"))

    def send_file(self, hub, repo, name):
        if name not in repo.files:
            return self.answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": repo.commit})
        data = repo.files[name]
        etag = f'"{checksum(name, data)}"'
        headers = {"X-Repo-Commit": repo.commit}
        if in_lfs(name) and not self.server.at_store:
            headers |= {"X-Linked-Etag": etag, "X-Linked-Size": len(data)}
            return self.answer(302, headers | {"Location": f"{hub.store_url}{self.path}?sig=s3"})

        fault = hub.next_fault(name)
        headers["ETag"] = etag
        if "Range" not in self.headers or fault.ignore_range:
            return self.answer(200, headers, data, fault)
        start = int(self.headers["Range"].removeprefix("bytes=").split("-")[0]) + fault.range_shift
        if start >= len(data):
            return self.answer(416, {"Content-Range": f"bytes */{len(data)}"})
        headers["Content-Range"] = f"bytes {start}-{len(data) - 1}/{len(data)}"
        return self.answer(206, headers, data[start:], fault)

    def answer(self, status, headers, body=b"see the headers", fault=None):
        fault = fault or Fault()
        body = body if fault.body is None else fault.body
        self.send_response(fault.status or status)
        for name, value in (headers | fault.headers).items():
            self.send_header(name, str(value))
        if not fault.no_length:
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.close_connection = fault.no_length or fault.cut_after is not None
        if self.command == "HEAD":
            return
        self.wfile.write(body[: fault.cut_after])
        if fault.hold:
            self.server.hub.release.wait()
            self.wfile.write(body[fault.cut_after :])
