"""Downloads, only ever from a server on loopback that the test starts."""

import hashlib
import re
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from eccrine.core.errors import InputError
from eccrine.training.corpora import download as downloads
from eccrine.training.corpora import hongn, noneeg, stress_predict
from eccrine.training.corpora.download import DownloadSource, download_corpus

FILES = {"a.csv": b"1\n2\n", "deep/b.csv": b"3\n4\n"}
OPEN_SETS = {"noneeg": noneeg, "hongn": hongn, "stress-predict": stress_predict}


class DownloadHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requested_names.append(self.path[1:])
        response = self.server.files.get(self.path[1:])
        if response is None:
            self.send_error(404)
        elif callable(response):
            response(self)
        else:
            self.send_body(response, {"Content-Length": len(response)})

    def send_body(self, body, headers):
        self.send_response(200)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


def add_checksums(files):
    lines = [f"{hashlib.sha256(body).hexdigest()} {name}\n" for name, body in files.items()]
    return files | {"SHA256SUMS.txt": "".join(lines).encode()}


def read_directory(directory):
    files = filter(lambda path: path.is_file(), directory.rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


@pytest.fixture(autouse=True)
def server(monkeypatch):
    """A mock of every publisher, so that no test can reach a real one."""
    with ThreadingHTTPServer(("127.0.0.1", 0), DownloadHandler) as server:
        server.files, server.requested_names = add_checksums(FILES), []
        server.source = DownloadSource(f"http://127.0.0.1:{server.server_port}/", tuple(FILES))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for module in OPEN_SETS.values():
            source = replace(module.CORPUS.source, url=server.source.url)
            monkeypatch.setattr(module, "CORPUS", replace(module.CORPUS, source=source))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_download_resumes_and_keeps_modified_file(server, tmp_path):
    del server.files["deep/b.csv"]
    with pytest.raises(InputError, match=r"deep/b\.csv: 404 Client Error"):
        download_corpus(server.source, tmp_path)
    server.files, server.requested_names = add_checksums(FILES), []
    assert download_corpus(server.source, tmp_path) == 1
    assert server.requested_names == ["SHA256SUMS.txt", "deep/b.csv"]
    (tmp_path / "a.csv").write_text("1\n")
    with pytest.raises(InputError, match=r"a\.csv differs"):
        download_corpus(server.source, tmp_path)
    assert read_directory(tmp_path) == FILES | {"a.csv": b"1\n"}


def test_existing_file_is_kept_without_checksums(server, tmp_path):
    (tmp_path / "a.csv").write_text("mine")
    assert download_corpus(replace(server.source, checksums_name=None), tmp_path) == 1
    assert read_directory(tmp_path) == FILES | {"a.csv": b"mine"}


@pytest.mark.parametrize(
    ("name", "cause"), [("a.csv", "does not match"), ("SHA256SUMS.txt", "no sum for a.csv")]
)
def test_unverified_file_is_discarded(server, tmp_path, name, cause):
    server.files[name] = b"changed"
    with pytest.raises(InputError, match=cause):
        download_corpus(server.source, tmp_path)
    assert read_directory(tmp_path) == {}


def test_checksum_file_names_are_not_used_as_paths(server, tmp_path):
    names = ["../out.csv", "deep/../../out.csv", str(tmp_path / "out.csv"), "unneeded.csv"]
    server.files = add_checksums(FILES | dict.fromkeys(names, b"x"))
    download_corpus(server.source, tmp_path / "set")
    assert read_directory(tmp_path) == {f"set/{name}": body for name, body in FILES.items()}


def send_slowly(handler):
    handler.send_body(b"", {})
    try:
        for _ in range(50):
            handler.wfile.write(b"1")
            time.sleep(0.02)
    except OSError:
        pass


@pytest.mark.parametrize(
    ("response", "limit", "cause"),
    [
        (lambda h: h.send_body(b"1\n", {"Content-Length": 4}), {}, "IncompleteRead"),
        (
            lambda h: h.send_body(b"9\r\n1", {"Transfer-Encoding": "chunked"}),
            {},
            "IncompleteRead|prematurely",
        ),
        (lambda h: h.send_body(b"<p>Log in", {"Content-Type": "text/html"}), {}, "web page"),
        (lambda h: h.send_body(b"1" * 2000, {}), {"MAX_FILE_BYTES": 1000}, "over 0.001 MB"),
        (lambda h: time.sleep(0.5), {"READ_TIMEOUT_S": 0.1}, "timed out"),
        (send_slowly, {"MAX_FILE_S": 0.1}, "takes over 0.1 s"),
    ],
)
def test_invalid_response_leaves_no_file(server, tmp_path, monkeypatch, response, limit, cause):
    for name, value in limit.items():
        monkeypatch.setattr(downloads, name, value)
    server.files["a.csv"] = response
    with pytest.raises(InputError, match=cause):
        download_corpus(replace(server.source, checksums_name=None), tmp_path)
    assert read_directory(tmp_path) == {}


@pytest.mark.parametrize(("name", "cause"), [("hongn", "no sum for"), ("deap", "its publisher")])
def test_failed_download_prints_one_error_line(cli, tmp_path, name, cause):
    status, out, err = cli("dataset", name, tmp_path / "set", "--download")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err


@pytest.mark.parametrize(
    ("name", "directory_name", "task"),
    [
        ("noneeg", "noneeg", "noneeg-cognitive.csv"),
        ("hongn", "hongn-stress", "hongn-tasks.csv"),
        ("stress-predict", "stress-predict", "stress-predict-interview.csv"),
    ],
)
def test_downloaded_files_yield_task_manifest(
    cli, server, data, tmp_path, name, directory_name, task
):
    names = OPEN_SETS[name].CORPUS.source.names
    paths = {name: data / directory_name / name for name in names}
    # The local copy lacks most of the BVP and ACC files, which the manifest does not depend on.
    server.files = add_checksums(
        {name: path.read_bytes() if path.exists() else b"0" for name, path in paths.items()}
    )
    status, out, _ = cli("dataset", name, tmp_path / "set", "--download")
    assert status == 0
    assert f"Fetched {len(names)} of {len(names)} files" in out
    assert ("no sums" in out) == (name == "stress-predict")
    expected = (data / "tasks" / task).read_text().replace(f"../{directory_name}/", "")
    expected = re.sub(r"(\w+)_AccTempEDA.hea", r"\g<0>|\1_SpO2HR.hea", expected)
    assert (tmp_path / "set" / task).read_text() == expected.replace("/EDA.csv", "")
