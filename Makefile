PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --editable
SPACY_MODEL := en_core_web_sm

.PHONY: install demo test lint format wheel

install: $(VENV)/.spacy-model

demo: $(VENV)/.base
	$(BIN)/hf-plangen generate examples/outline.json

test: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

wheel: $(VENV)/.base
	.ci/check-wheel $(VENV)

format: $(VENV)/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) .
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(INSTALL) ".[dev]"
	touch $@

# spaCy's models are not on PyPI. conda-forge's is pure Python, so it can be copied into the virtual environment.
$(VENV)/.spacy-model: $(VENV)/.dev
ifneq ($(shell command -v micromamba),)
	rm -rf $(VENV)/conda
	micromamba create --yes --quiet --no-deps --prefix $(abspath $(VENV))/conda --channel conda-forge \
		"spacy-model-$(SPACY_MODEL)=3.8"
	find $(VENV)/conda -type d -name "$(SPACY_MODEL)*" -prune \
		-exec cp -R {} "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')" \;
	rm -rf $(VENV)/conda
else
	$(BIN)/python -m spacy download $(SPACY_MODEL)
endif
	touch $@
