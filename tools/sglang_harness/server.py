"""Starts SGLang's real HTTP server on loopback, and talks to it."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
import requests
from tools.sglang_harness.loading import Setup, server_flags

_ROOT = Path(__file__).parents[2]
_SECONDS = 900


class Server:
    def __init__(self, port: int, log: Path) -> None:
        self.url, self._log = f"http://127.0.0.1:{port}", log

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def generate(self, **body: Any) -> Any:
        reply = requests.post(f"{self.url}/generate", json=body, timeout=_SECONDS)
        if not reply.ok:
            raise RuntimeError(reply.text)
        return reply.json()


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(model: Path | str, flags: Sequence[str], variables: Mapping[str, str] = {}) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        port = _free_port()
        command = [sys.executable, "-m", "tools.sglang_harness.launch", "--model-path", str(model), *flags]
        command += ["--host", "127.0.0.1", "--port", str(port), "--nccl-port", str(_free_port())]
        environment = {**os.environ, "HARNESS_STORE": f"{folder}/store", **variables}
        process = psutil.Popen(command, cwd=_ROOT, env=environment, stdout=log, stderr=subprocess.STDOUT)
        try:
            server, deadline = Server(port, Path(log.name)), time.monotonic() + _SECONDS
            while "ready to roll" not in server.log:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"the server did not start:\n{server.log[-4000:]}")
                time.sleep(0.2)
            try:
                yield server
            except requests.ConnectionError as error:
                raise RuntimeError(f"the server died:\n{server.log[-4000:]}") from error
        finally:
            _kill_with_children(process)


def _kill_with_children(process: psutil.Popen) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        for each in [*process.children(recursive=True), process]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


@contextlib.contextmanager
def serving_random(setup: Setup, variables: Mapping[str, str] = {}) -> Iterator[Server]:
    """One of the harness's models. It has no tokenizer, so requests give `input_ids`."""
    fields = {name: getattr(setup, name) for name in ("model", "tiny", "dtype", "is_dequantized", "config")}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(setup.whole_config()))
        flags = [*server_flags(setup), "--log-level", "info", "--skip-tokenizer-init", "--skip-server-warmup"]
        with serving(folder, flags, {"HARNESS_SETUP": json.dumps(fields), **variables}) as server:
            yield server
