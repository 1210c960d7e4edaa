PYTHON ?= python3
BIN := .venv/bin
EXTRAS := dev$(shell nvidia-smi -L >/dev/null 2>&1 && echo ,cuda)
INSTALLED := .venv/installed-$(EXTRAS)

# A GPU host with no network uses its own Python, with the packages that it lacks as wheels in .whl/.
WHEELS := $(if $(findstring cuda,$(EXTRAS)),$(wildcard .whl/*.whl))
SITE := build/card/site-packages
ifeq ($(WHEELS),)
CARD_NEEDS := $(if $(findstring cuda,$(EXTRAS)),.venv/installed-peers,$(INSTALLED))
CARD := PYTHONPATH="benchmarks:.$${PYTHONPATH:+:$$PYTHONPATH}" $(BIN)/python
else
CARD_NEEDS := $(SITE)/installed
CARD := PYTHONPATH="benchmarks:.:$$PWD/$(SITE)$${PYTHONPATH:+:$$PYTHONPATH}" $(PYTHON)
endif
CARD += -m card $(if $(OUT),--out "$$OUT") $(if $(MINUTES),--minutes "$$MINUTES")

.PHONY: test lint demo card bench fuzz sanitize notebooks docs

test: lint
	$(BIN)/pytest -n auto --maxprocesses 8 $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: $(INSTALLED)
	$(BIN)/python examples/matmul.py

# Checks and measures everything on a GPU, or with none rehearses. For example: make card MINUTES=9 OUT=/tmp/results
card: $(CARD_NEEDS)
	$(CARD) $(ARGS)

# Some of that, whatever results there are. For example: make bench ARGS="harris pipelines 512,1024,768,bf16,NT"
bench: $(CARD_NEEDS)
	$(CARD) --again $(or $(ARGS),speed)

sanitize: $(CARD_NEEDS)
	$(CARD) --again sanitizer

fuzz: $(INSTALLED)
	$(BIN)/python tests/fuzz/run.py $(ARGS)

notebooks: $(INSTALLED)
	$(BIN)/python notebooks/refresh.py $(ARGS)

docs: $(INSTALLED)
	$(BIN)/python docs/write_rules.py
	PYTHONPATH=benchmarks:. $(BIN)/python -m card.fit
	PYTHONPATH=benchmarks:. $(BIN)/python docs/write_performance.py
	PYTHONPATH=benchmarks:. $(BIN)/python docs/draw_chart.py

$(INSTALLED): pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[$(EXTRAS)]"
	touch $@

.venv/installed-peers: $(INSTALLED)
	$(BIN)/python -c "import torch" 2>/dev/null || $(BIN)/pip install --quiet torch
	touch $@

$(SITE)/installed: $(WHEELS)
	rm -rf $(SITE)
	@$(PYTHON) -m pip install --quiet --no-index --no-deps --no-cache-dir --disable-pip-version-check --target $(SITE) $^
	touch $@
