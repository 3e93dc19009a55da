# Changing shapes on a pretrained model. It downloads the model, so it is not part of CI.
.PHONY: lengths

lengths: $(call needs,zoo) all
	$(PY) -m zoo.lengths
