"""The tokenbus that the agents use, and what it recorded of them."""

import json

from tests.support import tool_model
from tests.support.keys import entry, secret_of
from tests.support.scrapes import Scrape

# As in the manual's snippets.
WINDOW = 131072
# A key has its own prefix cache and usage records, so each conversation gets one.
_KEYS = [f"conversation-{number}" for number in range(100)]


class Server:
    def __init__(self, cluster):
        self.cluster = cluster
        self.unused_keys = list(_KEYS)
        self._usage = cluster.folder / "usage.jsonl"
        self._template = cluster.folder / "agents.jinja"
        self._template.write_text(tool_model.TEMPLATE)
        keys = cluster.folder / "keys.toml"
        keys.write_text("".join(map(entry, _KEYS)))
        routes = cluster.folder / "routes.toml"
        routes.write_text('[routes."claude-*"]\nmodels = { blind = 1 }\n')
        files = ["--api-keys", keys, "--routes", routes, "--usage-log", self._usage]
        self.frontend = cluster.add_frontend(*files, wait=False)

    def add_worker(self, name, *options, step_ms=0):
        parsers = ["--reasoning-parser", "qwen3", "--tool-call-parser", "hermes"]
        model = ["--max-model-len", WINDOW, "--chat-template", self._template, *parsers]
        return self.cluster.add_worker(*model, "--sim-step-ms", step_ms, *options, name=name, wait=False)

    def wait_for_model(self, name):
        self.cluster.wait_for_model(name, key=secret_of(_KEYS[0]))

    def records_of(self, agent, at_least):
        """Those that reached a worker, which a WebSocket's warm-up does not."""

        def written():
            whole_lines = self._usage.read_text().split("\n")[:-1]
            records = [record for record in map(json.loads, whole_lines) if record["key"] == agent.key]
            records = [record for record in records if record["prompt_tokens"]]
            return len(records) >= at_least and records

        return self.frontend.wait_until(written, f"{at_least} usage records")

    def errors(self):
        """Counts by route and status. Unlike usage records, they cover every route and a missing key."""
        return {
            tuple(each.labels.values()): each.value
            for each in Scrape(self.frontend).samples
            if each.name == "tokenbus_requests_total"
            and (int(each.labels["status"]) >= 400 or each.labels["outcome"] in ("refused", "failed"))
        }
