# SPDX-License-Identifier: MIT
"""kutap symbolize. The only debuginfod server is a mock on loopback."""

import ctypes.util
import os
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from symbolizing import build_id, call, compile_subject, offset_of, split_by_id


@pytest.fixture(scope="module", params=["-pie", "-no-pie"])
def subject(tmp_path_factory, request):
    return compile_subject(tmp_path_factory.mktemp("subject") / "app", "-g", request.param)


@pytest.fixture
def trace(mktrace, subject):
    app = f"object=/elsewhere/app build_id={build_id(subject)}"
    return mktrace(f"""
        thread api 100
        frame a function= {app} offset={offset_of(subject, "hidden") + 5}
        frame b function= {app} offset={offset_of(subject, "exported")}
        frame c function=known object=/elsewhere/other build_id=abcdef01 offset=4096
        stack s k:schedule a b c
        stacks
        0 0 run api
        10us 0 stack sample api s 10us
        end 100us""")


def functions(kutap, trace):
    stack = kutap("export", trace, "--format", "folded", "-o", "-").stdout
    return [name for name in stack.split(";")
            if name in ("known", "exported", "hidden", "middle", "inner")]


ALL = ["known", "exported", "hidden", "middle", "inner"]


@pytest.mark.parametrize("place", ["by_id", "by_name"])
def test_names_come_from_a_debug_file_or_the_program(kutap, trace, subject, tmp_path, place):
    folder, out = tmp_path / "debug", tmp_path / "named.kutap"
    folder.mkdir()
    split_by_id(subject, folder) if place == "by_id" else shutil.copy(subject, folder)
    assert "2 gained a name" in kutap("symbolize", trace, "--debug-dir", folder, "-o", out).stderr
    assert functions(kutap, trace) == ["known"] and functions(kutap, out) == ALL
    assert kutap("spans", out).stdout == kutap("spans", trace).stdout
    # In place, and without the files: nothing is lost.
    kutap("symbolize", out, "-o", out)
    assert functions(kutap, out) == ALL


def test_another_build_names_nothing(kutap, trace, tmp_path):
    compile_subject(tmp_path / "app", "-g", "-O1")
    result = kutap("symbolize", trace, "--debug-dir", tmp_path, "-o", tmp_path / "out.kutap")
    assert "still without a name: 2" in result.stderr
    assert functions(kutap, tmp_path / "out.kutap") == ["known"]


@pytest.mark.skipif(not ctypes.util.find_library("debuginfod"), reason="needs libdebuginfod")
def test_debuginfod_is_asked_only_when_told(kutap, trace, subject, tmp_path):
    call("objcopy", "--only-keep-debug", subject, tmp_path / "served")
    asked = []

    class Mock(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            is_known = self.path == f"/buildid/{build_id(subject)}/debuginfo"
            body = (tmp_path / "served").read_bytes() if is_known else b""
            self.send_response(200 if is_known else 404)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Mock) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        env.update(DEBUGINFOD_URLS=f"http://127.0.0.1:{server.server_port}",
                   DEBUGINFOD_CACHE_PATH=str(tmp_path / "cache"))
        kutap("symbolize", trace, "-o", tmp_path / "out.kutap", env=env)
        assert not asked
        kutap("symbolize", trace, "--debuginfod", "-o", tmp_path / "out.kutap", env=env)
        server.shutdown()
    assert functions(kutap, tmp_path / "out.kutap") == ALL


@pytest.mark.parametrize("options, variables, message", [
    (["--debug-dir", "/nonexistent"], {}, "/nonexistent"),
    (["--debuginfod"], {"DEBUGINFOD_URLS": ""}, "debuginfod"),
    ([], {"KUTAP_SYMBOLS_HELPER": "/nonexistent"}, "kutap-symbols"),
])
def test_failures_are_explained(kutap, trace, tmp_path, options, variables, message):
    result = kutap("symbolize", trace, *options, "-o", tmp_path / "out.kutap", check=False,
                   env={**os.environ, **variables})
    assert result.returncode == 1 and message in result.stderr
    assert not (tmp_path / "out.kutap").exists()
