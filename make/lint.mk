# Formatting and static checks, of the tests and tools as well as the product.
.PHONY: lint format
CHECKS += lint
CHECK_NEEDS += lint

C_FILES = $(shell find $(wildcard include src tests tools examples) -name '*.[chm]')

lint: $(call needs,lint) configure
	@echo clang-format && $(VENV)/bin/clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	$(VENV)/bin/python tools/check_layers.py
	$(VENV)/bin/python tools/run_clang_tidy.py $(BUILD)

format: $(call needs,lint)
	@$(VENV)/bin/clang-format -i $(C_FILES)
	$(VENV)/bin/ruff check --fix-only .
	$(VENV)/bin/ruff format .
