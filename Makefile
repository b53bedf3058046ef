PYTHON ?= python3
BIN := .venv/bin
SLOW := $(patsubst %,tests/test_%.py,\
	blame c_library driver_faults driver_lock engine gpu_faults limits memory repair stuck_files)

.PHONY: help demo run image test test-slow e2e bench soak soak-short hardware fuzz lint format golden fields dashboards pins proto clean

help:  ## This list. ARGS='...' adds flags to a target's command
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 12

demo: .venv/installed  ## Serve a simulated node on :9400
	$(BIN)/nvml-exporter --simulate --workloads -c 1000 $(ARGS)

run: .venv/installed  ## Serve this machine's GPUs on :9400
	$(BIN)/nvml-exporter $(ARGS)

image:  ## The container image; ARGS='--build-arg BASE=...' chooses its base
	docker build --tag nvml-exporter $(ARGS) .

test: .venv/installed-dev  ## What needs only Python and gcc, but for test-slow
	$(BIN)/pytest -n 6 --dist worksteal $(addprefix --ignore=,$(SLOW)) $(ARGS)

test-slow: .venv/installed-dev  ## Hangs, restarts, dead mounts and limits, which take their time
	$(BIN)/pytest -n 6 --dist worksteal $(SLOW) $(ARGS)

e2e: .venv/installed-dev  ## Against real servers. Needs root, apt, micromamba and chromium
	tests/e2e/install-servers build/servers
	tests/e2e/install-schedulers build/schedulers
	tests/e2e/install-cluster build/cluster
	tests/e2e/install-builder build/builder
	$(BIN)/pytest -n 2 --dist loadfile tests/e2e $(ARGS)

fuzz: .venv/installed-fuzz  ## Each parser for 3 minutes; ARGS='flags --seconds 30' for less
	$(BIN)/python -m tools.fuzz $(ARGS)

bench: .venv/installed-dev build/peer/installed  ## Beside nvitop-exporter. Needs wrk and nginx
	@hash wrk nginx
	$(BIN)/python -m tools.benchmarks.side_by_side
	$(BIN)/python -m tools.benchmarks.scale
	$(BIN)/python -m tools.benchmarks.xid_latency
	tests/e2e/install-servers build/servers
	$(BIN)/python -m tools.benchmarks.fleet series
	$(BIN)/python -m tools.benchmarks.fleet queries

hardware: .venv/installed-hardware  ## Check against nvidia-smi on this machine's GPUs
	$(BIN)/python -m tools.hardware $(ARGS)

soak: .venv/installed-dev  ## Random faults, with every scrape checked
	$(BIN)/python -m tools.soak $(ARGS)

soak-short: .venv/installed-dev  ## Each kind of fault once
	$(BIN)/python -m tools.soak --size short --seed 1 $(ARGS)

lint: .venv/installed-dev  ## ruff, strict mypy and the layers of imports
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

format: .venv/installed-dev
	$(BIN)/ruff format
	$(BIN)/ruff check --fix

golden: .venv/installed-dev  ## Rewrite the expected scrapes; the diff is the review
	UPDATE_GOLDEN=1 $(BIN)/pytest -n 4 tests/test_golden.py tests/test_flags.py

fields: .venv/installed  ## Rewrite the field reference from the catalog
	$(BIN)/nvml-exporter fields --markdown > docs/fields.md

dashboards: .venv/installed-dev  ## Rewrite the chart's Grafana dashboards from tools/dashboards/
	$(BIN)/python -m tools.dashboards

pins:  ## Move the image's dependencies to their newest releases
	$(PYTHON) -m venv build/uv
	build/uv/bin/pip install -q uv
	build/uv/bin/uv pip compile -q --upgrade --universal --python-version 3.11 --no-annotate \
		--custom-compile-command 'make pins' -o requirements.txt pyproject.toml

# An old generator, because its output also loads on every newer protobuf.
proto:
	$(PYTHON) -m venv build/protoc
	build/protoc/bin/pip install -q grpcio-tools==1.75.1
	build/protoc/bin/python -m grpc_tools.protoc -I. --python_out=. --pyi_out=. \
		exporter/workloads/podresources.proto

clean:
	rm -rf .venv build dist

build/peer/installed:
	$(PYTHON) -m venv build/peer
	build/peer/bin/pip install -q --disable-pip-version-check nvitop-exporter==1.7.2
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e .
	touch $@

# One of pyproject.toml's extras: dev, fuzz or hardware.
.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q --disable-pip-version-check -e '.[$*]'
	touch $@ .venv/installed
