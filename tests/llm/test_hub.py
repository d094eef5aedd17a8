"""Downloads from a local server that implements the Hub's file API."""

import json
import shutil
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from unittest.mock import Mock
from urllib.parse import urlsplit

import pytest
from huggingface_hub import close_session, constants, snapshot_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from transformers import AutoModelForCausalLM

from topoviz import TopovizError
from topoviz.llm import download_model, is_downloaded, load_model
from topoviz.llm.hub import get_download_size
from topoviz.llm.model_files import compute_sampled_fingerprint

COMMIT = "a" * 40


class HubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = urlsplit(self.path).path
        parts = path.removeprefix("/api/models").strip("/").split("/")
        name = "/".join(parts[:2])
        if not (directory := self.server.repositories.get(name)):
            return self.send_body(404, b"", {"X-Error-Code": "RepoNotFound"})
        if "tree" in parts:
            files = [
                {"type": "file", "path": file.name, "size": file.stat().st_size, "oid": COMMIT}
                for file in directory.iterdir()
            ]
            return self.send_body(200, json.dumps(files).encode(), {})
        if path.startswith("/api/"):
            return self.send_body(200, json.dumps({"id": name, "sha": COMMIT}).encode(), {})
        if parts[-1] == self.server.failing_file:
            return self.send_body(400, b"", {})
        if self.command == "GET":
            self.server.downloads.append(parts[-1])
        data = (directory / parts[-1]).read_bytes()
        return self.send_body(200, data, {"ETag": sha1(data).hexdigest(), "X-Repo-Commit": COMMIT})

    do_HEAD = do_GET

    def send_body(self, status, body, headers):
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.repositories, server.downloads, server.failing_file = {}, [], None
        Thread(target=server.serve_forever, args=[0.01]).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        url_template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield server
        close_session()
        server.shutdown()


@pytest.fixture(scope="module")
def sharded_model(tiny_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sharded") / "model"
    shutil.copytree(tiny_model(), directory, ignore=shutil.ignore_patterns("*.safetensors"))
    causal_lm = AutoModelForCausalLM.from_pretrained(tiny_model())
    causal_lm.save_pretrained(directory, max_shard_size="200KB")
    return directory


def get_directory_size(directory):
    return sum(path.stat().st_size for path in directory.iterdir())


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (GatedRepoError("", response=Mock(headers={})), "gated"),
        (RepositoryNotFoundError("", response=Mock(headers={})), "neither a directory nor a model"),
        (ConnectionError(), "could not be downloaded"),
    ],
)
def test_download_error_names_cause(monkeypatch, error, message):
    monkeypatch.setattr("huggingface_hub.snapshot_download", Mock(side_effect=error))
    with pytest.raises(TopovizError, match=message):
        download_model("someone/absent")


def test_is_downloaded_requires_every_shard_in_the_index(tmp_path):
    shards = [tmp_path / f"model-0000{index}-of-00002.safetensors" for index in range(3)]
    shards[0].touch()
    shards[1].touch()
    with pytest.raises(TopovizError, match=r"no model weights.*index\.json"):
        load_model(str(tmp_path))
    index = {"weight_map": {shard.stem: shard.name for shard in shards}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    assert not is_downloaded(str(tmp_path))
    with pytest.raises(TopovizError, match=shards[2].name):
        load_model(str(tmp_path))
    shards[2].touch()
    assert is_downloaded(str(tmp_path))


@pytest.mark.parametrize(
    "missing_file",
    [
        "chat_template.jinja",
        "tokenizer.json",
        "model.safetensors.index.json",
        "model-00002-of-00002.safetensors",
    ],
)
def test_interrupted_download_resumes(hub, sharded_model, missing_file):
    hub.repositories["lab/tiny"] = sharded_model
    assert get_download_size("lab/tiny") == get_directory_size(sharded_model)
    assert not hub.downloads
    hub.failing_file = missing_file
    with pytest.raises(TopovizError, match="could not be downloaded"):
        download_model("lab/tiny")
    hub.failing_file = None
    # The failure cancelled other downloads, so those are completed separately.
    snapshot_download("lab/tiny", ignore_patterns=missing_file)
    assert not is_downloaded("lab/tiny")
    assert get_download_size("lab/tiny") == (sharded_model / missing_file).stat().st_size
    hub.downloads.clear()
    assert load_model("lab/tiny").key == load_model(sharded_model).key
    assert hub.downloads == [missing_file]
    assert get_download_size("lab/tiny") == 0


def test_adapter_is_downloaded_with_its_base_model(hub, tiny_model, build_adapter, tmp_path):
    build_adapter(tiny_model()).save_pretrained(tmp_path / "adapter")
    (tmp_path / "adapter" / "README.md").unlink()
    config_path = tmp_path / "adapter" / "adapter_config.json"
    config_path.write_text(config_path.read_text().replace(tiny_model(), "lab/base"))
    hub.repositories |= {"lab/adapter": config_path.parent, "lab/base": Path(tiny_model())}
    expected_size = sum(map(get_directory_size, hub.repositories.values()))
    assert get_download_size("lab/adapter") == expected_size
    download_model("lab/adapter")
    assert not is_downloaded("lab/adapter")
    assert load_model("lab/adapter").identity != load_model("lab/base").identity
    assert is_downloaded("lab/adapter")


def test_download_size_of_unknown_model_is_an_error(hub):
    with pytest.raises(TopovizError, match="neither a directory nor a model"):
        get_download_size("lab/absent")


def test_fingerprint_depends_on_weights_not_directory(tiny_model, tmp_path):
    original = compute_sampled_fingerprint(Path(tiny_model()))
    assert compute_sampled_fingerprint(shutil.copytree(tiny_model(), tmp_path / "copy")) == original
    assert compute_sampled_fingerprint(Path(tiny_model(seed=1))) != original
