# Follows docs/guides on pretrained models. It downloads those and PyTorch, so it is not part of CI.
.PHONY: guides

guides: $(call needs,build) all
	$(PY) tools/guides.py $(GUIDES)
