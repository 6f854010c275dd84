"""The hub's client against a mock of the hub on 127.0.0.1."""

import hashlib
import json
import os
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from invocations import LANDER, python
from numpy.testing import assert_allclose
from stable_baselines3 import PPO

COMMIT = "c0ffee00" * 5
REPOSITORY = "sb3/ppo-LunarLanderContinuous-v2"
SCRIPT = f"""
import json, sys, time, bcnoise
time.sleep = lambda _: None  # between the client's retries
def attempt(spec):
    try:
        return bcnoise.load_expert(spec, env="{LANDER}")(8 * [0.5]).tolist()
    except bcnoise.InputError as error:
        return str(error)
print(json.dumps([attempt(spec) for spec in sys.argv[1:]]))
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        files = self.server.files
        if "private/agent" in path:
            return self.reply(403, b"{}")
        if "behind/login" in path:
            return self.reply(200, b"<html>Please log in</html>", {"Content-Type": "text/html"})
        if self.server.drops and "/resolve/" in path and self.command == "GET":
            return self.reply(200, b"PK", {"Content-Length": 999})
        if REPOSITORY not in path:
            return self.reply(404, b"{}", {"X-Error-Code": "RepoNotFound"})
        if found := re.fullmatch(f"/{REPOSITORY}/resolve/\\w+/(.+)", path):
            self.server.fetched.add(found[1])
            content = files[found[1]]
            return self.reply(200, content, {"X-Repo-Commit": COMMIT, "ETag": f'"{hashlib.sha1(content).hexdigest()}"'})
        if "/tree/" in path:
            listing = [
                {"type": "file", "path": name, "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
                for name, content in files.items()
            ]
        else:
            listing = {"id": REPOSITORY, "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
        return self.reply(200, json.dumps(listing).encode())

    do_HEAD = do_GET

    def do_CONNECT(self):
        self.reply(403, b"")

    def reply(self, status, content, headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.fetched, server.drops = set(), False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def attempts(hub, *specs, offline=False, **variables):
    """In a new process, since the client reads its settings when it is imported."""
    env = {name: value for name, value in os.environ.items() if not re.match(r"HF_|.*_proxy$", name, re.I)}
    env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(Path("cache").absolute())}
    return python("-c", SCRIPT, *specs, env=env | variables | {"HF_HUB_OFFLINE": str(int(offline))}).json


def test_download_refusals_and_the_cache(hub):
    agent = PPO("MlpPolicy", LANDER, seed=0)
    agent.save("agent.zip")
    hub.files = {
        "ppo-LunarLanderContinuous-v2.zip": Path("agent.zip").read_bytes(),
        "config.yml": b"policy: MlpPolicy",
        "train_eval_metrics.zip": b"not an agent",
        "replay.mp4": b"large",
    }
    hub.drops = True
    dropped, login = attempts(hub, "ppo", "hf:behind/login")
    assert "Cannot download" in dropped and "interrupted" in dropped and "login page" in login
    hub.drops = False
    # The mock is the proxy too, and refuses to connect to itself.
    proxy = {
        "HTTPS_PROXY": f"http://127.0.0.1:{hub.server_port}",
        "HF_ENDPOINT": f"https://127.0.0.1:{hub.server_port}",
    }
    assert "the proxy refused" in attempts(hub, "ppo", **proxy)[0]

    by_algorithm, by_name, missing, forbidden, malformed = attempts(
        hub, "ppo", f"hf:{REPOSITORY}", "sac", "hf:private/agent", "hf:a/b/c"
    )
    assert_allclose(by_algorithm, agent.predict(8 * [0.5], deterministic=True)[0], atol=1e-6)
    assert by_name == by_algorithm
    assert hub.fetched == {"ppo-LunarLanderContinuous-v2.zip", "config.yml"}
    assert "sb3/sac-LunarLanderContinuous-v2" in missing and "not found" in missing
    assert "forbidden (HTTP 403)" in forbidden and "reached" not in forbidden
    assert "hf:OWNER/REPO" in malformed

    cached, absent = attempts(hub, "ppo", "td3", offline=True)
    assert cached == by_algorithm == attempts(hub, "ppo", **proxy)[0]
    assert "not in the cache" in absent and "offline" in absent
