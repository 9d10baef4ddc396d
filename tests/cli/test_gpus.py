import pytest

from tokenbus.up.gpus import gpus_per_worker, share_gpus, visible_gpus
from tokenbus_protocol.errors import StartupError


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--dtype half", 1),
        ("--tensor-parallel-size 4", 4),
        ("--tensor_parallel_size=2 -pp 3", 6),
        ("-tp=2 --data-parallel-size 2 -dpl 2 -dpb mp", 4),
        ("-tp 8 -tp 2", 2),
        ("--tensor-parallel 4", 4),
        ("-tp 8 -pp 2 --nnodes 2 --node-rank 0", 8),
        ("-tp 2 -dp 8 --data-parallel-size-local 2", 4),
        ("-dp 8 --data-parallel-rank 3", 1),
    ],
)
def test_a_worker_needs_the_product_of_its_parallel_sizes(line, expected):
    assert gpus_per_worker(line.split()) == expected


def test_a_size_that_is_no_number_is_refused_by_name():
    with pytest.raises(StartupError, match="--tensor-parallel-size"):
        gpus_per_worker(["-tp", "two"])


def test_workers_get_separate_gpus_from_the_visible_ones():
    gpus = visible_gpus({"CUDA_VISIBLE_DEVICES": "7, 5,GPU-ab,2,3"})
    shares = share_gpus(gpus, 2, ["-tp", "2"])
    assert shares == [{"CUDA_VISIBLE_DEVICES": "7,5"}, {"CUDA_VISIBLE_DEVICES": "GPU-ab,2"}]


@pytest.mark.parametrize(("visible", "count"), [("0,1,2", 3), ("", 0), ("0,-1,2,3,4", 1)])
def test_too_few_gpus_are_reported_with_both_numbers(visible, count):
    with pytest.raises(StartupError, match=rf"need 4 GPU\(s\), but {count} can be used"):
        share_gpus(visible_gpus({"CUDA_VISIBLE_DEVICES": visible}), 2, ["-tp", "2"])


def test_gpus_that_ray_or_the_operator_chooses_are_not_dealt():
    assert share_gpus(["0"], 1, ["-tp", "16", "--distributed-executor-backend", "ray"]) == [{}]
    assert share_gpus(["0", "1"], 1, ["--device-ids", "1"]) == [{}]
    with pytest.raises(StartupError, match="--device-ids"):
        share_gpus(["0", "1"], 2, ["--device-ids", "1"])


def test_gpus_come_from_the_driver_and_without_one_the_engine_chooses(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert share_gpus(visible_gpus({}), 2, []) == [{}, {}]
    driver = tmp_path / "nvidia-smi"
    driver.write_text("#!/bin/sh\necho 'GPU 0: A (UUID: GPU-a)'\necho 'GPU 1: B (UUID: GPU-b)'\n")
    driver.chmod(0o755)
    assert visible_gpus({}) == ["0", "1"]
