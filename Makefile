# Each target makes the environment it needs, from the tested versions in constraints*.txt.
PYTHON ?= python3
MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct
STIMULI ?= recognize-evaluate-implied
# What `make bench` races against.
RELEASE ?= 692748f

# On Linux, has PyTorch ask for huge pages, which spares it most page faults.
export THP_MEM_ALLOC_ENABLE ?= 1

.PHONY: demo test test-analyses test-runtime test-rest test-manual test-hooked-transformer test-lowest lint bench gpu-check notebooks figures reference

demo: .venv/installed
	.venv/bin/intent-interp localize --model $(MODEL) --stimuli $(STIMULI) \
		--out results/$(STIMULI) --run-folder results/$(STIMULI)-work

# In parts, which `make --jobs=2` runs side by side.
test: test-analyses test-rest test-manual test-runtime

test-analyses: .venv/installed
	.venv/bin/pytest tests/analyses tests/study tests/sync

test-runtime: .venv/installed
	.venv/bin/pytest tests/runtime

test-rest: .venv/installed
	.venv/bin/pytest --ignore-glob 'tests/*/test_*' --ignore tests/test_manual.py

# Every snippet and notebook, on a tiny model. The other tests check the shapes, which is slow.
test-manual: .venv/installed
	JAXTYPING_DISABLE=1 .venv/bin/pytest tests/test_manual.py

# The runtime's tests again, on transformer-lens 3.9 and its HookedTransformer.
test-hooked-transformer: .venv-tl3/installed
	.venv-tl3/bin/pytest tests/runtime

# All tests again, on the lowest versions that pyproject.toml allows. It downloads several gigabytes.
test-lowest: .venv-lowest/installed
	.venv-lowest/bin/pytest

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

# For example: make bench ARGS="sweep --model random-qwen2.5-3b"
bench: .venv/installed .venv-peers/installed .venv-peers/$(RELEASE)
	PYTHONPATH=.venv-peers:.venv-peers/$(RELEASE) TQDM_DISABLE=1 .venv/bin/python -m benchmarks $(ARGS)

# Downloads no model. With no GPU: make gpu-check SHAPE=random-small DTYPE=float32
SHAPE ?= random-qwen2.5-3b
DTYPE ?= bfloat16
gpu-check: .venv/installed
	.venv/bin/pytest -m gpu tests/runtime
	TQDM_DISABLE=1 .venv/bin/python -m benchmarks decode --model $(SHAPE) --dtype $(DTYPE)

# Needs Chrome or Chromium, for the pictures that show where Plotly cannot run.
notebooks: .venv/installed
	PLOTLY_RENDERER=plotly_mimetype+png TQDM_DISABLE=1 HF_HUB_DISABLE_PROGRESS_BARS=1 \
		PYTHONWARNINGS="ignore:IProgress not found" \
		.venv/bin/jupyter execute --inplace notebooks/*.ipynb

# Needs Chrome or Chromium.
figures: .venv/installed
	.venv/bin/python figures/scripts/redraw.py

reference: .venv/installed
	.venv/bin/python docs/write_reference.py

.venv/installed: pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@

.venv-tl3/installed: pyproject.toml constraints-tl3.txt
	test -d .venv-tl3 || $(PYTHON) -m venv .venv-tl3
	.venv-tl3/bin/python -m pip install --quiet -c constraints-tl3.txt -e ".[test]"
	touch $@

.venv-lowest/installed: pyproject.toml
	rm -rf .venv-lowest
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/python -m pip install --quiet uv
	.venv-lowest/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct \
		-r pyproject.toml --extra adapters --extra cluster --extra embeddings "transformer-lens>=4"
	.venv-lowest/bin/python -m pip install --quiet -e ".[test]" hatchling
	touch $@

.venv-peers/installed: benchmarks/peers.txt | .venv/installed
	.venv/bin/python -m pip install --quiet --no-deps --upgrade --target .venv-peers -r $<
	touch $@

# Under another name, so that both versions run in one process.
.venv-peers/$(RELEASE):
	mkdir -p $@.part/released
	git archive $(RELEASE):intent_interp | tar -x -C $@.part/released
	find $@.part -name '*.py' -exec perl -pi -e 's/intent_interp/released/g' {} +
	mv $@.part $@
