"""The real clients, each set up by `sparkd connect` on a lab node, from which no route leads out."""

import contextlib
import json
import subprocess
import time
import uuid

from harness import BINARY, eventually, or_skip
from lab import LabError, clients, fetch
from lab.commands import SYSTEM_PATH, run

BRIEF = "You are a helpful assistant."


class Agent(contextlib.ExitStack):
    """With `written`, the client is started by itself after `connect --write`. Otherwise `connect` starts it.

    With `brief`, its own instructions to the model are replaced by one line.
    """

    is_small = True
    has_tools = True
    variables = ()

    def __init__(self, cluster, folder, *, model="", written=False, brief=False):
        super().__init__()
        self.node = cluster.nodes[1]
        self.home = folder / f"home-{self.name}"
        self.home.mkdir()
        self.model = model
        self.written = written
        self.brief = brief
        programs = or_skip(self.name, self.install)
        self.env = {"HOME": str(self.home), "PATH": f"{programs}:{SYSTEM_PATH}", **dict(self.variables)}
        self.env["SPARKD_SOCKET"] = cluster.env["SPARKD_SOCKET"]

    def argv(self, *arguments):
        connect = [BINARY, "connect", self.name, *self.model.split(), "--yes"]
        if not self.written:
            return self.node.inside([*connect, "--", *arguments])
        run(self.node.inside([*connect, "--write"]), env=self.env, cwd=self.home)
        return self.node.inside([*self.program, *arguments])

    def ask(self, text, *, again=False):
        """Returns all that the client prints for one turn. `again` goes on with the last conversation."""
        result = run(self.argv(*self.arguments(text, again)), env=self.env, cwd=self.home, timeout=1500, check=False)
        self.status = result.returncode
        return result.stdout + result.stderr


class ClaudeCode(Agent):
    name = "claude-code"
    program = ("claude",)
    install = staticmethod(clients.claude_code)
    variables = (("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),)

    def arguments(self, text, again):
        tools = ["--system-prompt", BRIEF, "--bare", "--tools", ""] if self.brief else ["--allowedTools", "Bash"]
        return ["-p", text, *(["--continue"] if again else []), *tools]


class Codex(Agent):
    name = "codex"
    program = ("codex",)
    install = staticmethod(clients.codex)

    def arguments(self, text, again):
        settings = ("check_for_update_on_startup=false", "analytics.enabled=false", 'sandbox_mode="danger-full-access"')
        if self.brief:
            (self.home / "brief.md").write_text(BRIEF)
            settings += (f'model_instructions_file="{self.home}/brief.md"',)
        words = [word for it in settings for word in ("-c", it)]
        return [*words, "exec", *(["resume", "--last"] if again else []), "--skip-git-repo-check", text]


class Aider(Agent):
    name = "aider"
    program = ("aider",)
    install = staticmethod(clients.aider)
    is_small = False
    has_tools = False
    variables = (("LITELLM_LOCAL_MODEL_COST_MAP", "True"), ("BROWSER", "true"))

    def arguments(self, text, _again):
        return ["--message", text, "--yes-always", "--no-analytics", "--no-check-update", "--no-git", "--no-pretty"]


TOOL = '''
class Tools:
    def multiply(self, first: int, second: int) -> str:
        """Multiplies two numbers."""
        return f"result-{first * second}"
'''


class OpenWebUi(Agent):
    """The server, asked through the API that its own page uses."""

    name = "open-webui"
    program = ("sh", "-c", 'set -a && . ./open-webui.env && exec open-webui "$@"', "sh")
    install = staticmethod(clients.open_webui)
    is_small = False
    variables = (("OFFLINE_MODE", "true"), ("WEBUI_AUTH", "false"), ("DATA_DIR", "."))
    token = None

    def call(self, path, body=None):
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        reply = fetch(f"http://{self.node.address}:8090{path}", body, headers=headers)
        assert reply.status == 200, reply.text
        return json.loads(reply.text)

    def is_up(self):
        with contextlib.suppress(LabError):
            return self.call("/health")
        return False

    def start(self):
        argv = self.argv("serve", "--host", self.node.address, "--port", "8090")
        log = self.enter_context((self.home / "log").open("w"))
        server = self.enter_context(subprocess.Popen(argv, env=self.env, cwd=self.home, stdout=log, stderr=log))
        self.callback(server.kill)
        eventually(self.is_up, 300)
        self.token = self.call("/api/v1/auths/signin", {"email": "", "password": ""})["token"]
        self.call("/api/v1/tools/create", {"id": "sums", "name": "Sums", "content": TOOL, "meta": {"description": ""}})

    def ask(self, text, **_options):
        if not self.token:
            self.start()
        model = self.call("/api/config")["default_models"]
        assert model in [it["id"] for it in self.call("/api/models")["data"]]
        reply = str(uuid.uuid4())
        message = {"id": reply, "role": "assistant", "content": "", "timestamp": int(time.time()), "childrenIds": []}
        history = {"messages": {reply: message}, "currentId": reply}
        chat = self.call("/api/v1/chats/new", {"chat": {"title": "Test", "history": history}})["id"]
        request = {"model": model, "messages": [{"role": "user", "content": text}], "stream": True}
        request |= {"chat_id": chat, "id": reply, "session_id": "test", "tool_ids": ["sums"]}
        self.call("/api/chat/completions", request | {"params": {"function_calling": "native", "max_tokens": 64}})
        eventually(lambda: not self.call(f"/api/tasks/chat/{chat}")["task_ids"], 1500)
        message = self.call(f"/api/v1/chats/{chat}")["chat"]["history"]["messages"][reply]
        self.status = int("error" in message)
        return json.dumps(message)


AGENTS = (ClaudeCode, Codex, Aider, OpenWebUi)
