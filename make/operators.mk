# The operator page, and the long checks of the operators.
.PHONY: operators whole-cases differential
GRAPHS ?= 5000

operators: configure
	$(CMAKE) --build $(BUILD) --target operator_page
	$(BUILD)/operator_page > docs/operators.md

whole-cases: $(call needs,test) all
	$(PY) tools/node_suite.py

differential: $(call needs,test) all
ifdef SEED
	$(PY) -m differential --show $(SEED) $(DIFFERENTIAL)
else
	$(PY) -m differential --count $(GRAPHS) $(DIFFERENTIAL)
ifeq ($(filter --symbolic --capacity,$(DIFFERENTIAL)),)
	$(PY) -m differential --count $(GRAPHS) --symbolic $(DIFFERENTIAL)
	$(PY) -m differential --count $(GRAPHS) --capacity $(DIFFERENTIAL)
endif
endif
