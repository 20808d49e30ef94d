"""The hub client, against servers on the loopback interface."""

import hashlib
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import huggingface_hub
import pytest

from product import read_log, refusal, run, write_tokens
from reference import save_random_model
from texts import CHATML, make_tokenizer

COMMIT = "c0ffee" * 6 + "abcd"
TOKEN = "token-of-the-test"
TRAIN = "oslo train owner/tiny --data data.npy --steps 1"


class Server(HTTPServer):
    """Serves model/. As the hub does, it redirects weights to a `storage` server."""

    def __init__(self, storage: "Server | None" = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.storage = storage
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.downloads: list[str] = []
        self.authorizations: set[str | None] = set()
        self.is_private = self.cuts_off = False
        self.commit = COMMIT
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Server

    def reply(self, status: int, headers: dict[str, str], body: bytes = b"") -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if self.server.cuts_off else body)

    def do_GET(self) -> None:
        server, file = self.server, Path("model", self.path.rpartition("/")[2])
        server.authorizations.add(self.headers["Authorization"])
        if server.is_private and self.headers["Authorization"] != f"Bearer {TOKEN}":
            return self.reply(401, {})
        if self.path.startswith("/owner/renamed/"):
            return self.reply(307, {"Location": self.path.replace("renamed", "tiny")})
        if not self.path.startswith("/owner/tiny/resolve/") or not file.exists():
            return self.reply(404, {})
        body = file.read_bytes()
        tag = f'"{hashlib.sha256(body).hexdigest()}"'
        if server.storage and file.suffix == ".safetensors":
            location = server.storage.url + self.path
            return self.reply(
                302, {"X-Repo-Commit": COMMIT, "X-Linked-Etag": tag, "Location": location}
            )
        if self.command == "GET":
            server.downloads.append(file.name)
        return self.reply(200, {"X-Repo-Commit": server.commit, "ETag": tag}, body)

    def do_HEAD(self) -> None:
        self.do_GET()


@pytest.fixture
def storage() -> Iterator[Server]:
    server = Server()
    yield server
    server.stop()


@pytest.fixture
def hub(storage: Server, monkeypatch: pytest.MonkeyPatch) -> Iterator[Server]:
    save_random_model("llama", shard_size="60kB")
    write_tokens()
    server = Server(storage)
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HF_HUB_OFFLINE")
    yield server
    server.stop()


def test_planning_fetches_the_config_alone_and_once(hub: Server, storage: Server) -> None:
    run("oslo plan owner/tiny")
    run("oslo build owner/tiny -o trainer")
    assert hub.downloads + storage.downloads == ["config.json"]


def test_training_fills_the_standard_cache(hub: Server, monkeypatch: pytest.MonkeyPatch) -> None:
    run(f"{TRAIN} --out online")
    for file in Path("model").glob("model*"):
        cached = huggingface_hub.try_to_load_from_cache("owner/tiny", file.name, "hf/hub")
        assert Path(str(cached)).read_bytes() == file.read_bytes()

    hub.authorizations.clear()
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    run(f"{TRAIN} --out offline")
    assert not hub.authorizations, "no request should have been made"
    run("oslo train model --data data.npy --steps 1 --out local")
    assert read_log("loss", "online") == read_log("loss", "offline") == read_log("loss", "local")


def test_the_tokenizer_comes_with_the_weights(hub: Server) -> None:
    make_tokenizer(template=CHATML).save_pretrained("model")
    run(TRAIN)
    for name in ("tokenizer.json", "chat_template.jinja", "generation_config.json"):
        assert Path("run", name).read_bytes() == Path("model", name).read_bytes()
    absent = huggingface_hub.try_to_load_from_cache("owner/tiny", "vocab.txt", "hf/hub")
    assert absent is huggingface_hub._CACHED_NO_EXIST


def test_the_token_goes_to_the_hub_alone(hub: Server, storage: Server) -> None:
    hub.is_private = True
    assert "HF_TOKEN" in refusal(TRAIN)
    Path("hf").mkdir(exist_ok=True)
    Path("hf/token").write_text(TOKEN + "\r\n", "utf-16")
    run(TRAIN)
    assert storage.authorizations == {None}


def test_a_token_adds_no_header(hub: Server, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("HF_TOKEN", f"{TOKEN}\r\nX-More: 1")
    message = refusal("oslo plan owner/tiny")
    assert "more than a token" in message
    assert TOKEN not in message
    assert not hub.authorizations


@pytest.mark.parametrize("scheme", ["file", "ftp"])
def test_a_redirect_to_another_scheme_is_not_followed(
    hub: Server, storage: Server, scheme: str
) -> None:
    storage.url = storage.url.replace("http", "ftp") if scheme == "ftp" else Path.cwd().as_uri()
    assert "unsupported protocol" in refusal(TRAIN)


def test_a_name_or_a_commit_that_leads_out_of_the_cache(hub: Server) -> None:
    for name in ("owner/tiny@../../outside", "owner/tiny@..", "owner/../tiny"):
        assert "no such file" in refusal(f"oslo plan {name}")
    assert not hub.authorizations
    hub.commit = "../../outside"
    assert "no valid commit" in refusal("oslo plan owner/tiny")
    assert not Path("hf").exists()


def test_the_cache_answers_for_a_hub_that_is_down(hub: Server) -> None:
    wanted = run("oslo import owner/tiny").stdout
    hub.stop()
    assert run("oslo import owner/tiny").stdout == wanted
    assert "not in the cache" in refusal(TRAIN)


def test_a_renamed_model_and_a_revision(hub: Server) -> None:
    wanted = run("oslo import model").stdout
    assert run("oslo import owner/renamed").stdout == wanted
    assert run(f"oslo import owner/tiny@{COMMIT}").stdout == wanted


def test_an_unknown_name(hub: Server) -> None:
    refusal("oslo plan owner/absent.pt2")
    assert not hub.authorizations, "a file's name should not reach the hub"
    assert "404" in refusal("oslo plan owner/absent")


def test_a_broken_download_leaves_nothing_behind(hub: Server, storage: Server) -> None:
    storage.cuts_off = True
    assert "cannot download model-0000" in refusal(TRAIN)
    blobs = Path("hf/hub/models--owner--tiny/blobs")
    assert len(list(blobs.iterdir())) == len(hub.downloads)


def test_a_shard_outside_the_snapshot(hub: Server) -> None:
    Path("model/model.safetensors.index.json").write_text('{"weight_map": {"w": "../outside"}}')
    assert "plain file name" in refusal(TRAIN)
