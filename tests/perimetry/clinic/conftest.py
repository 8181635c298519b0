import json
import os
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest


@pytest.fixture(scope="session")
def serve():
    """Runs the real command on loopback, and stops it afterwards. Its `api` is a client that sends the token."""

    @contextmanager
    def served(folder, *flags, token=""):
        command = [sys.executable, "-m", "wherenext", "perimetry", "serve", "--port=0", "--json", *flags]
        environment = os.environ | {"WHERENEXT_TOKEN": token}
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, env=environment) as process:
            try:
                printed = json.loads(process.stdout.readline())
                url, token = printed["url"], token or printed["token"]
                headers = {"authorization": f"Bearer {token}"}
                with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as api:
                    yield SimpleNamespace(
                        process=process, folder=folder, printed=printed, url=url, token=token, api=api
                    )
            finally:
                process.terminate()

    return served
