# Fuzzing, which needs clang and its libFuzzer. `make test` replays the seeds and past findings without them.
.PHONY: fuzz

CLANG ?= clang
FUZZ_SECONDS ?= 600
CORPUS ?= build/corpus

# FUZZ_TARGETS selects, such as FUZZ_TARGETS='onnx tensor'. The ordinary build makes the seeds.
fuzz: $(call needs,test) all
	$(CMAKE) --build $(BUILD) --target fuzz_replay
	$(call configure,build/fuzz,-DCMAKE_C_COMPILER=$(CLANG) -DCMAKE_BUILD_TYPE=None \
		-DCMAKE_C_FLAGS="-O1 -gline-tables-only" -DONEMIL_SANITIZE=address$(comma)undefined$(comma)fuzzer-no-link)
	$(CMAKE) --build build/fuzz --target fuzz_search
	$(PY) tests/run_fuzzers.py build/fuzz/fuzz/search $(CORPUS) --seconds $(FUZZ_SECONDS) $(FUZZ_TARGETS)
