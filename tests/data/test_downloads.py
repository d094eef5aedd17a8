"""Interrupted and corrupted downloads, from a local HTTP server."""

import re
from dataclasses import replace
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

from topoviz.data import datasets, download, downloads, is_available, load_dataset
from topoviz.errors import TopovizError

CONTENTS = {
    name: f"question,answer,label\nA {name}?,No.,1\nB {name}?,Yes.,0\n".encode()
    for name in ("train.csv", "valid.csv")
}


class FaultInjectingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.removeprefix("/")
        self.server.requested_names.append(name)
        self.send_response(200)
        self.send_header("Content-Length", str(len(CONTENTS[name])))
        self.end_headers()
        self.wfile.write(self.server.bodies[name])


@pytest.fixture
def server(tmp_path, monkeypatch):
    files = [
        replace(file, sha256=sha256(CONTENTS[file.path.name]).hexdigest())
        for file in downloads.PUBLISHED_FILES
        if file.name.startswith("falseqa/")
    ]
    with HTTPServer(("127.0.0.1", 0), FaultInjectingHandler) as server:
        server.requested_names, server.bodies = [], dict(CONTENTS)
        monkeypatch.setitem(downloads.URLS, "falseqa", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setattr(datasets, "PUBLISHED_FILES", files)
        monkeypatch.setenv("TOPOVIZ_DATA", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        pytest.param(CONTENTS["valid.csv"][:30], "ChunkedEncodingError", id="truncated"),
        pytest.param(CONTENTS["valid.csv"].upper(), "SHA-256", id="wrong hash"),
    ],
)
def test_failed_download_resumes_from_first_missing_file(server, tmp_path, body, cause):
    server.bodies["valid.csv"] = body
    with pytest.raises(TopovizError, match=rf"falseqa/valid\.csv .*{cause}.* Try again"):
        download("falseqa")
    assert [path.name for path in (tmp_path / "falseqa").iterdir()] == ["train.csv"]
    assert not is_available("falseqa")

    server.bodies = CONTENTS
    download("falseqa")
    assert server.requested_names == ["train.csv", "valid.csv", "valid.csv"]
    assert len(load_dataset("falseqa")) == 4


def test_repository_urls_are_pinned_to_a_commit():
    for file in downloads.PUBLISHED_FILES:
        assert file.url.endswith(".zip") or re.search(r"/[0-9a-f]{40}/", file.url)
