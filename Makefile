PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test experiments test-lerobot lint keywords peers gpu-check

demo: .venv/.installed
	$(BIN)/python train.py --env LunarLanderContinuous-v2 --sigma 0.1

# The tests start many processes. Where Python is told to write no bytecode, each would compile the package again.
test: .venv/.installed-dev
	$(BIN)/python -m compileall -q bcnoise
	$(BIN)/python -m pytest -n 2

experiments: .venv/.installed-dev
	$(BIN)/python -m compileall -q bcnoise
	$(BIN)/python -m pytest -n 2 benchmarks/experiments

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

keywords: .venv/.installed
	$(BIN)/python tools/write_keywords.py
	$(BIN)/python tools/write_flags.py

# It installs nothing, so that it runs with the torch that a GPU machine already has.
DEVICE ?= cuda
gpu-check:
	$(if $(wildcard .venv/.installed),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu_check $(DEVICE)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

# metaworld pins an old MuJoCo, and runs on the one that the other tests need.
# timm asks for torchvision, which its models do not use and which does not load beside a CPU build of torch.
.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	$(BIN)/python -m pip install --quiet --no-deps "metaworld>=3.1,<3.2" "timm>=1.0.20"
	touch $@ .venv/.installed

# LeRobot needs a newer Python and other pins, so the plugin is tested in an environment of its own.
LEROBOT_PYTHON ?= python3.12
PLUGIN := plugins/lerobot_policy_bcnoise
test-lerobot: .venv/.installed-dev .peers/lerobot/.installed
	.peers/lerobot/bin/python -m pip install --quiet --no-deps --force-reinstall ./$(PLUGIN)
	BCNOISE_LEROBOT_DIR=$(CURDIR)/.peers/lerobot $(BIN)/python -m pytest tests/lerobot

.peers/lerobot/.installed: $(PLUGIN)/pyproject.toml
	$(LEROBOT_PYTHON) -m venv .peers/lerobot
	.peers/lerobot/bin/python -m pip install --quiet ./$(PLUGIN) "lerobot[dataset,hardware,pusht]"
	touch $@

# The benchmarks' peers, each in an environment of its own.
peers: .peers/imitation/.installed .peers/d3rlpy/.installed

.peers/%/.installed: benchmarks/peers/%.txt
	$(PYTHON) -m venv .peers/$*
	.peers/$*/bin/python -m pip install --quiet -c constraints.txt -r $<
	touch $@
