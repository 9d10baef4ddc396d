import contextlib
import json

import pytest
from hypothesis import HealthCheck, settings

from tests.support import tool_model
from tests.support.cluster import ALL_ABILITIES, VLLM_DEADLINE_SECONDS, Cluster

settings.register_profile(
    "repeatable", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")

_open_clusters = []
# If a grammar offered it the opening marker, SmolLM2 would take it and never close the block.
_SMOL_THINKING = {"open": "<think>", "close": "</think>", "tokenbus": {"only_prompt_opens": True}}
# Renders as SmolLM2's own template unless a request has tools or thinks, so one engine serves every test.
_SMOL_WITH_TOOLS = (
    "{% if not tools and messages[0].role != 'system' %}<|im_start|>system\n"
    "You are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n{% endif %}"
    + tool_model.TEMPLATE
    + "{% if enable_thinking is defined and enable_thinking %}<think>{% endif %}"
)


@contextlib.contextmanager
def _reported_cluster(tmp_path_factory, **options):
    with Cluster(tmp_path_factory.mktemp("cluster"), **options) as cluster:
        _open_clusters.append(cluster)
        try:
            yield cluster
        finally:
            _open_clusters.remove(cluster)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests stay in one process and in order. So do all that need vLLM, which share engines."""
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("vllm" if item.get_closest_marker("vllm") else item.path.stem)
        )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed and _open_clusters:
        report.sections.append(("Process logs", "\n".join(each.logs() for each in _open_clusters)))
    return report


@pytest.fixture
def cluster(tmp_path_factory):
    """`cluster(**options)` gives a started Cluster, with only NATS in it, that ends with the test."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(_reported_cluster(tmp_path_factory, **options))


@pytest.fixture(scope="module")
def module_cluster(tmp_path_factory):
    """A started Cluster, with only NATS in it, that the tests of one file share."""
    with _reported_cluster(tmp_path_factory) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def sim_cluster(tmp_path_factory):
    """A frontend and an unpaced simulator that serves "smol". Shared, so leave its processes alone."""
    with _reported_cluster(tmp_path_factory) as cluster:
        worker = cluster.add_worker("--sim-step-ms", 0, wait=False)
        cluster.add_frontend()
        worker.wait_ready()
        cluster.wait_for_model("smol")
        yield cluster


@pytest.fixture(scope="session")
def agent_cluster(tmp_path_factory):
    """Two frontends, JetStream and an unpaced simulator that serves the tool model as "agent" and "m"."""
    with _reported_cluster(tmp_path_factory, jetstream=True) as cluster:
        options = ["--sim-step-ms", 0, "--sim-abilities", *ALL_ABILITIES]
        cluster.add_worker(*options, *tool_model.worker_arguments(cluster.folder), wait=False)
        cluster.add_frontend(wait=False)
        cluster.add_frontend()
        cluster.wait_for_model("agent")
        yield cluster


@pytest.fixture(scope="session")
def vllm_cluster(tmp_path_factory):
    """A frontend and real vLLM that serves "smol" in float32. Shared, so leave its processes alone."""
    with _reported_cluster(tmp_path_factory, jetstream=True) as cluster:
        template = cluster.folder / "smol.jinja"
        template.write_text(_SMOL_WITH_TOOLS)
        options = ["--dtype", "float32", "--max-model-len", 2048, "--chat-template", template]
        reasoning = cluster.folder / "reasoning.json"
        reasoning.write_text(json.dumps({"fields": {"thinking": _SMOL_THINKING}}))
        parsers = ["--reasoning-parser", reasoning, "--tool-call-parser", "hermes"]
        cluster.vllm_options = [*options, *parsers]
        worker = cluster.add_worker(*cluster.vllm_options, "--log-format", "json", engine="vllm", wait=False)
        # Background work is left to frontends that a test may kill.
        cluster.add_frontend("--work-max-bytes", 0)
        worker.wait_ready(VLLM_DEADLINE_SECONDS)
        cluster.wait_for_model("smol")
        yield cluster
