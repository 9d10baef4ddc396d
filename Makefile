MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
ARGS ?=
BIN := .venv/bin

.PHONY: run test test-cluster bench bench-batch bench-engine bench-fleet bench-pools bench-routing chaos lint format install lock

run:
	@scripts/install run
	exec $(BIN)/tokenbus up $(MODEL) $(ARGS)

# Without the programs that scripts/deploy-tools names, the other tests still run.
test: install
	@scripts/deploy-tools || true
	$(BIN)/pytest --numprocesses 2 --dist loadgroup $(ARGS)

test-cluster: install
	@docker info >/dev/null || { echo "make test-cluster needs a running Docker engine." >&2; exit 1; }
	@scripts/deploy-tools cluster
	$(BIN)/pytest tests/cluster $(ARGS)

chaos: install
	$(BIN)/python -m bench.chaos $(ARGS)

bench-engine: install
	$(BIN)/python -m bench.engine $(ARGS)

bench: install
	$(BIN)/python -m bench.cost $(ARGS)

bench-batch: install
	$(BIN)/python -m bench.batch $(ARGS)

bench-fleet: install
	$(BIN)/python -m bench.fleet $(ARGS)

bench-pools: install
	$(BIN)/python -m bench.pools

bench-routing: install
	$(BIN)/python -m bench.routing $(ARGS)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

install:
	@scripts/install dev

lock:
	@scripts/lock $(ARGS)
