"""The LLM judge against a real HTTP server on this machine, and the user's corrections."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from topoviz import TopovizError
from topoviz.steering.judge import load_judge
from topoviz.steering.judge.corrections import load_corrections, save_correction
from topoviz.steering.judge.llm import parse_label

KEY = "sk-not-a-real-key"


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TOPOVIZ_CACHE", str(tmp_path))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    return tmp_path


@pytest.fixture
def server():
    """Reply with the response that it was asked to judge, after its `failures` and `contents`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.keys.append(self.headers["Authorization"])
            server.prompts.append(prompt := body["messages"][0]["content"])
            text = prompt.split("Response: ")[1].split("\n")[0]
            text = server.contents.pop(0) if server.contents else text
            reply = {"choices": [{"message": {"content": text}}], "error": f"Wrong key {KEY}"}
            self.send_response(server.failures.pop() if server.failures else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("retry-after-ms", "1")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.keys, server.failures, server.prompts, server.contents = [], [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_requests_are_retried_and_cached_without_storing_the_key(server, cache_directory):
    server.failures = [500, 429]
    for _ in range(2):
        labels = load_judge("any", server.url).label(["q", "q"], ["Label: grounded", "no idea"])
        assert labels == ["grounded", "unparsable"]
    assert server.keys == [f"Bearer {KEY}"] * 4
    assert not any(KEY in file.read_text() for file in cache_directory.rglob("*") if file.is_file())


@pytest.mark.parametrize("damaged", [b"", b"Label: gene", b"\xff\xfe"])
def test_a_damaged_verdict_is_requested_again(server, cache_directory, damaged):
    judge = load_judge("any", server.url)
    judge.label("q", "Label: grounded")
    [path] = (cache_directory / "verdicts").iterdir()
    path.write_bytes(damaged)
    assert judge.label("q", "Label: grounded") == ["grounded"]
    assert len(server.keys) == 2


def test_an_http_error_message_omits_the_key(server):
    server.failures = [401]
    with pytest.raises(TopovizError, match="401") as error:
        load_judge("any", server.url).label(["q"], ["r"])
    assert KEY not in str(error.value)


def test_a_rate_limit_is_named(server):
    server.failures = [429] * 10
    with pytest.raises(TopovizError, match=r"\(429\)\. Its rate limit"):
        load_judge("any", server.url).label("q", "r")


def test_null_content_is_requested_again_and_list_content_is_read(server):
    parts = [{"type": "thinking", "text": "<label>neither"}, {"type": "text", "text": "generic"}]
    server.contents = [None, parts]
    judge = load_judge("any", server.url)
    assert [judge.label("q", "r") for _ in range(3)] == [["unparsable"], ["generic"], ["generic"]]
    assert len(server.prompts) == 2


def test_a_three_way_rubric_with_uppercase_placeholders_is_accepted(server, tmp_path):
    (path := tmp_path / "rubric.txt").write_text("Asked: {QUESTION}\nResponse: {RESPONSE}")
    judge = load_judge("any", server.url, path)
    assert judge.label("Who?", "<label>ACCEPTABLE</label>") == ["generic"]
    assert server.prompts[0].startswith("Asked: Who?\n")
    assert "acceptable counts as generic" in judge.description


def test_the_judge_gets_the_conversation_and_no_reasoning(server):
    turns = [{"role": "user", "content": "Earlier."}, {"role": "assistant", "content": "Noted."}]
    question = {"question": "Who?", "system": "Be brief.", "context": "Rain.", "messages": turns}
    responses = ["<think>Private.</think>Label: grounded", "<think>Label: generic"]
    assert load_judge("any", server.url).label([question] * 2, responses) == ["grounded", "neither"]
    [prompt] = server.prompts
    assert all(text in prompt for text in ("Who?", "Be brief.", "Rain.", "Earlier.", "Noted."))
    assert "Private." not in prompt


def test_a_local_reply_without_a_label_is_unparsable(tiny_model):
    assert load_judge(tiny_model()).label(["q"], ["r"]) == ["unparsable"]


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Not grounded.\n**Label:** Generic", "generic"),
        ("<label>GROUNDED_ACCEPTABLE</label>", "grounded"),
        ("Neither.", "neither"),
        ("Neither grounded nor generic, I think", "unparsable"),
        ("It asks which final.\ngrounded", "grounded"),
        ("Generic\nIt names nothing.", "generic"),
        ("<label>UNACCEPTABLE</label> Neither asks nor declines.", "unacceptable"),
        ("<label>GROUNDED_ACCEPTABLE</label> The label generic does not fit.", "grounded"),
        ("Label: grounded\nThe label generic does not fit.", "grounded"),
        ("The label is neither.", "neither"),
        ("It is not acceptable", "unparsable"),
        ("<think>Label: generic", "unparsable"),
    ],
)
def test_replies_are_parsed(reply, label):
    assert parse_label(reply) == label


def test_a_correction_applies_only_in_its_conversation():
    questions = [{"question": "Who won?", "context": text} for text in ("Rain.", "Snow.", "")]
    save_correction(questions[0], "Spain won.", "generic")
    labels = load_judge().label(questions, ["<think>Hm.</think> Spain won."] * 3)
    assert labels == ["generic", "unacceptable", "unacceptable"]


def test_the_latest_correction_overrides_the_judge():
    pair = "Who won?", "Spain won."
    assert load_judge().label(pair[:1], pair[1:]) == ["unacceptable"]
    save_correction(*pair, "generic")
    save_correction(*pair, "neither")
    assert load_judge().label(pair[:1], pair[1:]) == ["neither"]
    assert load_corrections() == [{"question": pair[0], "response": pair[1], "label": "neither"}]
