from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture(scope="module")
def pool():
    with ThreadPoolExecutor(16) as pool:
        yield pool
