"""`yolamp download` against a server on loopback, and how --weights then finds the file."""

import contextlib
import hashlib
import json
import os
import pty
import shutil
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest


def reply(body=b"", status=200, **headers):
    """A route that sends `body`. A header that is None is left out."""

    def send(request):
        request.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            if value is not None:
                request.send_header(name.replace("_", "-"), str(value))
        request.end_headers()
        request.wfile.write(body)

    return send


class Server(ThreadingHTTPServer):
    """Answers each path in `routes`, and others with 404. As a proxy, it is asked for whole URLs."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append(self.path)
            with contextlib.suppress(ConnectionError):
                self.server.routes.get(self.path, reply(b"<html>Not found</html>", 404))(self)

        def log_message(self, *_):
            pass

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), self.Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.routes, self.requests = {}, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class User:
    """Runs yolamp in an empty folder, with `mirror` as the only server that its environment names."""

    def __init__(self, yolamp, folder, mirror):
        self.yolamp, self.folder, self.cache = yolamp, folder, folder / "cache/yolamp/weights"
        self.environment = {
            "YOLAMP_WEIGHTS_URL": mirror.url,
            "XDG_CACHE_HOME": str(folder / "cache"),
            "OMP_WAIT_POLICY": "passive",
        }

    def __call__(self, *arguments, status=0, **variables):
        return self.yolamp(*arguments, status=status, cwd=self.folder, env=self.environment | variables)

    def start(self, *arguments, stderr=subprocess.DEVNULL):
        command = [self.yolamp.path, *arguments]
        return subprocess.Popen(
            command, cwd=self.folder, env=self.environment, stdout=subprocess.DEVNULL, stderr=stderr
        )

    def cached(self):
        return {file.name: file.read_bytes() for file in self.cache.glob("*")}


@pytest.fixture
def mirror():
    with Server() as server:
        yield server


@pytest.fixture
def user(yolamp, tmp_path, mirror):
    return User(yolamp, tmp_path, mirror)


@pytest.fixture(scope="module")
def weights(checkpoint):
    return checkpoint("yolo11n").read_bytes()


def test_a_download_follows_redirects_and_is_made_once(user, mirror, weights):
    mirror.routes = {"/a/yolo11n.pt": reply(b"moved", 302, Location="/blob?id=1"), "/blob?id=1": reply(weights)}
    expected = [
        {"name": "yolo11n.pt", "path": str(user.cache / "yolo11n.pt"), "sha256": hashlib.sha256(weights).hexdigest()}
    ]
    for _ in range(2):
        result = user("download", "yolo11n.pt", "--json", YOLAMP_WEIGHTS_URL=f"{mirror.url}/a/")
        assert json.loads(result.stdout) == expected
        assert "licence AGPL-3.0" in result.stderr
    assert mirror.requests == list(mirror.routes)
    assert user.cached() == {"yolo11n.pt": weights}


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        (lambda _: reply(b"<html>Not found</html>", 404), "404"),
        (lambda _: reply(b"", 500), "500"),
        (lambda weights: reply(weights[:99999], Content_Length=len(weights)), "connection was lost"),
        (lambda weights: reply(weights[:99999], Content_Length=None), "cut off"),
        (lambda _: lambda request: None, "connection was lost"),
        (lambda _: reply(b"\n<!DOCTYPE html><title>Sign in</title>"), "web page"),
        (lambda _: reply(b'{"error": "rate limit"}'), "neither"),
        (lambda _: reply(b""), "empty"),
        (lambda _: reply(b"", 302, Location="/yolo11n.pt"), "redirects"),
    ],
)
def test_a_failed_download_leaves_the_cache_as_it_was(user, mirror, weights, route, cause):
    mirror.routes["/yolo11n.pt"] = route(weights)
    error = user("download", "yolo11n.pt", status=3).stderr
    assert f"cannot download {mirror.url}/yolo11n.pt" in error and cause in error and ".tmp" not in error
    assert user.cached() == {}
    (user.cache / "yolo11n.pt").write_bytes(weights)
    user("download", "--force", "yolo11n.pt", status=3)
    assert user.cached() == {"yolo11n.pt": weights}


def test_good_weights_with_the_wrong_checksum_are_refused(user, mirror, weights):
    mirror.routes["/yolov5n.pt"] = reply(weights)
    error = user("download", "yolov5n.pt", status=3).stderr
    assert "checksum is wrong" in error and hashlib.sha256(weights).hexdigest() in error
    assert user.cached() == {}


def test_the_publishers_file_has_the_known_checksum(user, mirror, shared):
    mirror.routes["/yolov5n.pt"] = reply((shared / "weights/yolov5n.pt").read_bytes())
    log = user("download", "yolov5n.pt").stderr
    assert "checksum is right" in log and "licence GPL-3.0" in log


def test_a_damaged_copy_is_replaced(user, mirror, weights):
    mirror.routes["/yolo11n.pt"] = reply(weights)
    user.cache.mkdir(parents=True)
    (user.cache / "yolo11n.pt").write_bytes(weights[:-1000])
    assert "downloaded again" in user("download", "yolo11n.pt").stderr
    assert user.cached() == {"yolo11n.pt": weights}


def test_one_failure_does_not_stop_the_other_names(user, mirror, weights):
    mirror.routes["/ours-v2.pt"] = reply(weights)
    result = user("download", "yolo11s.pt", "ours-v2.pt", "yolo11m.pt", "--json", status=3)
    assert [file["name"] for file in json.loads(result.stdout)] == ["ours-v2.pt"]
    assert result.stderr.count("cannot download") == 2 and "its licence is not known" in result.stderr


def halting(weights, barrier):
    """A route that sends half of the file, and the rest once `barrier` opens."""

    def send(request):
        reply(weights[: len(weights) // 2], Content_Length=len(weights))(request)
        barrier.wait(60)
        request.wfile.write(weights[len(weights) // 2 :])

    return send


def test_two_downloads_at_once_both_succeed(user, mirror, weights):
    mirror.routes["/yolo11n.pt"] = halting(weights, threading.Barrier(2))
    downloads = [user.start("download", "yolo11n.pt") for _ in range(2)]
    assert [download.wait() for download in downloads] == [0, 0]
    assert len(mirror.requests) == 2
    assert user.cached() == {"yolo11n.pt": weights}


def test_a_terminal_shows_progress_and_a_kill_leaves_nothing(user, mirror, weights):
    barrier = threading.Barrier(2)
    mirror.routes["/yolo11n.pt"] = halting(weights, barrier)
    screen, terminal = pty.openpty()
    download = user.start("download", "yolo11n.pt", stderr=terminal)
    os.close(terminal)
    shown = b""
    while f"/{len(weights) // 1024} ETA".encode() not in shown:
        shown += os.read(screen, 4096)
    download.kill()
    download.wait()
    barrier.wait(60)
    os.close(screen)
    assert user.cached() == {}


def test_the_proxy_variables_are_honoured(user, mirror, weights):
    with Server() as proxy:
        mirror.routes["/yolo11s.pt"] = proxy.routes[f"{mirror.url}/yolo11n.pt"] = reply(weights)
        user("download", "yolo11n.pt", http_proxy=proxy.url)
        user("download", "yolo11s.pt", http_proxy=proxy.url, no_proxy="127.0.0.1")
        assert (proxy.requests, mirror.requests) == ([f"{mirror.url}/yolo11n.pt"], ["/yolo11s.pt"])


def test_https_needs_a_trusted_certificate_and_stays_encrypted(user, mirror, weights, tmp_path):
    openssl = shutil.which("openssl", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    certificate, key = str(tmp_path / "certificate.pem"), str(tmp_path / "key.pem")
    subject = ["-subj", "/CN=mirror", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = [openssl, "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, "-out", certificate, "-keyout", key]
    subprocess.run(command, env={}, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Server(tls) as secure:
        secure.routes = {"/yolo11n.pt": reply(weights), "/yolo11s.pt": reply(b"", 302, Location=mirror.url)}
        user.environment["YOLAMP_WEIGHTS_URL"] = secure.url
        assert "SSL_CERT_FILE" in user("download", "yolo11n.pt", status=3).stderr
        user("download", "yolo11n.pt", SSL_CERT_FILE=certificate)
        user("download", "yolo11s.pt", status=3, CURL_CA_BUNDLE=certificate)
        assert (secure.requests, mirror.requests) == (list(secure.routes), [])
    assert user.cached() == {"yolo11n.pt": weights}


def test_a_mirrors_password_is_not_printed(user, mirror):
    result = user("download", "yolo11n.pt", status=3, YOLAMP_WEIGHTS_URL=mirror.url.replace("//", "//me:secret@"))
    assert mirror.requests and "secret" not in result.stderr


@pytest.mark.parametrize(
    "name", ["../a.pt", "/tmp/a.pt", "a/b.pt", "..", ".pt", "a?b.pt", "%2e%2e.pt", "a b.pt", "yolo11n"]
)
def test_a_name_that_is_not_a_files_is_refused_before_any_request(user, mirror, name):
    assert "is not the name of a weights file" in user("download", "yolo11n.pt", name, status=2).stderr
    assert mirror.requests == []


def test_a_cache_that_cannot_be_written_is_named_before_any_request(user, mirror):
    assert "XDG_CACHE_HOME" in user("download", "yolo11n.pt", status=6, XDG_CACHE_HOME="/dev/null").stderr
    assert mirror.requests == []


@pytest.mark.parametrize(
    "command",
    [
        "train --data photos/data.yaml --epochs 1",
        "val --data photos/data.yaml",
        "detect --source photos/images",
        "export",
        "bench --steps 1 --batch-size 2",
        "doctor --batch-size 2",
    ],
)
def test_each_command_takes_the_cached_file_and_never_downloads(user, mirror, weights, photos, command):
    words = [*command.split(), "--weights", "yolo11n.pt", "--imgsz", "64", "--device", "cpu"]
    mirror.routes["/yolo11n.pt"] = reply(weights)
    assert "run: yolamp download yolo11n.pt" in user(*words, status=3).stderr
    user("download", "yolo11n.pt")
    user(*words)
    assert len(mirror.requests) == 1
    assert user.cached() == {"yolo11n.pt": weights}


def test_a_local_file_wins_and_a_path_never_means_the_cache(user, mirror, weights):
    mirror.routes["/yolo11n.pt"] = reply(weights)
    user("download", "yolo11n.pt")
    assert "no such file" in user("export", "--weights", "./yolo11n.pt", status=3).stderr
    (user.folder / "yolo11n.pt").touch()
    assert "the file is empty" in user("export", "--weights", "yolo11n.pt", status=3).stderr
    assert "takes that one first" in user("download", "yolo11n.pt").stderr
