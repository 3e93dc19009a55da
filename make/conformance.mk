# Apple's own tests on the simulator, and models that coremltools converts from PyTorch. See docs/fidelity.md.
.PHONY: conformance
CONFORMANCE ?= build/conformance

conformance: $(call needs,zoo) all
	$(PY) -m conformance $(CONFORMANCE) $(if $(UPDATE),--update)
