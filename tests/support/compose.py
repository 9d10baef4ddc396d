"""A copy of the compose files with settings of its own, and what docker-compose makes of it."""

import json
import os
import re
import shutil
import subprocess

from tests.support.deploy_tools import ROOT, find_tool

CPU = "deploy/compose.cpu.yml"
SPLIT = "deploy/compose.split.yml"
TLS = "deploy/compose.tls.yml"
VARIABLES = sorted(set(re.findall(r"^#?(\w+)=", (ROOT / ".env.example").read_text(), re.MULTILINE)))


class ComposeProject:
    def __init__(self, folder, *overrides, **variables):
        self.folder = folder
        shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=shutil.ignore_patterns("helm"))
        shutil.copy(ROOT / "docker-compose.yml", folder)
        if overrides:
            variables["COMPOSE_FILE"] = ":".join(["docker-compose.yml", *overrides])
        (folder / ".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))

    def run(self, *arguments, check=True):
        # The shell's variables would beat those in .env.
        environment = {
            name: value
            for name, value in os.environ.items()
            if name not in VARIABLES and not name.startswith("COMPOSE_")
        }
        command = [find_tool("docker-compose"), *arguments]
        result = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True)
        assert result.returncode == 0 or not check, result.stdout + result.stderr
        return result

    def services(self):
        result = self.run("--profile", "tools", "config", "--format", "json")
        assert not result.stderr
        return json.loads(result.stdout)["services"]


def seconds(duration):
    """docker-compose writes durations as 2m15s."""
    units = {"h": 3600, "m": 60, "s": 1}
    return sum(int(number) * units[unit] for number, unit in re.findall(r"(\d+)([hms])", duration))
