# Full-size models: are they whole and right, and how fast. zoo, half and bench export what ZOO lacks, which takes PyTorch.
.PHONY: zoo half bench zoo-fixtures
ZOO ?= build/zoo

zoo: $(call needs,zoo) all
	$(PY) -m zoo.check --zoo $(ZOO) $(MODELS)

half: $(call needs,zoo) all
	$(PY) -m zoo.half --zoo $(ZOO) $(MODELS)

bench: $(call needs,bench) all
	$(PY) -m bench --zoo $(ZOO) $(addprefix --row ,$(ROWS)) $(BENCH_OPTIONS) $(MODELS)

zoo-fixtures: $(call needs,demo) all
	$(PY) -m zoo.fixtures $(MODELS)
