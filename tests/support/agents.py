"""The real Codex and Claude Code, set up by the snippets in the manual, with nothing of this machine's."""

import contextlib
import json
import re
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlsplit

from markdown_it import MarkdownIt

from tests.support.agents_namespace import isolated
from tests.support.keys import secret_of
from tests.support.tool_model import call

MANUAL = Path(__file__).parents[2] / "docs/clients.md"
TURN_SECONDS = 300


def snippets_under(heading):
    """The section's code blocks, by language."""
    section = re.split(r"\n#+ ", MANUAL.read_text().split(f"### {heading}\n")[1])[0]
    return {each.info: each.content for each in MarkdownIt().parse(section) if each.type == "fence"}


class TurnFailedError(Exception):
    pass


class Agent:
    """One conversation, in an empty home. Each turn is a new process, which resumes it."""

    def __init__(self, folder, url, model, key):
        self.key = key
        self.home, self.project, self._programs = folder / "home", folder / "project", folder / "bin"
        for each in (self.home, self.project, self._programs):
            each.mkdir(parents=True)
        program = Path(distribution(self.package).locate_file(self.program))
        (self._programs / program.name).symlink_to(program)
        blanks = {"NAME": model, "KEY": secret_of(key)}
        self.snippets = {
            language: re.sub(r"\b(NAME|KEY)\b", lambda blank: blanks[blank[0]], text)
            for language, text in snippets_under(self.name).items()
        }
        self.events = []
        self._address = (urlsplit(url).hostname, urlsplit(url).port)
        self._folder = folder

    def ask(self, prompt, *options):
        with self.asking(prompt, *options):
            pass
        return self.answer

    @contextlib.contextmanager
    def asking(self, prompt, *options):
        """The turn runs during the block, whose end waits for it."""
        # The snippet ends with the agent's command, which so gets the arguments.
        command = ["sh", "-c", self.snippets["sh"].rstrip() + ' "$@"', "sh", *self.arguments(options)]
        env = {"HOME": self.home, "TMPDIR": self._folder, "PATH": f"{self._programs}:/usr/bin:/bin"}
        question, output, errors = (self._folder / name for name in ("stdin", "stdout", "stderr"))
        question.write_text(prompt)
        with question.open() as stdin, output.open("w") as stdout, errors.open("w") as stderr:
            streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
            try:
                with isolated(command, self._address, env=env, cwd=self.project, **streams) as process:
                    yield
                    status = process.wait(TURN_SECONDS)
            finally:
                print(
                    f"--- {self.name} ---", output.read_text()[-3000:], errors.read_text()[-3000:], sep="\n"
                )
        self.events += map(json.loads, output.read_text().split("\n")[:-1])
        if status:
            raise TurnFailedError(f"{self.name} exited with {status}: {self.events[-1:]}")

    @property
    def saved_history(self):
        return "".join(path.read_text() for path in self.home.glob(self.history_files))

    @property
    def has_compacted(self):
        return self.compaction_mark in self.saved_history

    def events_of(self, kind):
        return [event for event in self.events if event["type"] == kind]


class Codex(Agent):
    name, package, program = "Codex", "openai-codex-cli-bin", "codex_cli_bin/bin/codex"
    history_files, compaction_mark = ".codex/sessions/**/*.jsonl", '"type":"compacted"'

    def __init__(self, *arguments):
        super().__init__(*arguments)
        (self.home / ".codex").mkdir()
        (self.home / ".codex/config.toml").write_text(self.snippets["toml"])

    def arguments(self, options):
        # Its own sandbox needs rights that a container may lack, and every command here is scripted.
        unattended = ["--json", "--skip-git-repo-check", "--sandbox", "danger-full-access"]
        return ["exec", *unattended, *(["resume", "--last"] if self.events else []), "-", *options]

    @property
    def answer(self):
        return self.texts_of("agent_message")[-1]

    def texts_of(self, kind):
        items = [event["item"] for event in self.events_of("item.completed")]
        return [item["text"] for item in items if item["type"] == kind]

    def read(self, name):
        if name.endswith(".png"):
            return call("view_image", path=str(self.project / name))
        return self.shell(f"cat {name}")

    def shell(self, command):
        # After the default wait of 10 s, the model would get no output.
        return call("exec_command", cmd=command, login=False, yield_time_ms=30_000)


class CodexOverHttp(Codex):
    def arguments(self, options):
        return super().arguments([*options, "-c", "model_providers.tokenbus.supports_websockets=false"])


class ClaudeCode(Agent):
    name, package, program = "Claude Code", "claude-agent-sdk", "claude_agent_sdk/_bundled/claude"
    history_files, compaction_mark = ".claude/projects/*/*.jsonl", '"subtype":"compact_boundary"'

    def arguments(self, options):
        resume = ["--continue"] if self.events else []
        return [
            "--print",
            "--output-format",
            "stream-json",
            "--verbose",
            "--max-turns",
            "5",
            *resume,
            *options,
        ]

    @property
    def answer(self):
        return self.events_of("result")[-1]["result"]

    def read(self, name):
        return call("Read", file_path=str(self.project / name))
