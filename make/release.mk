# What is shipped: the macOS binaries, cross-compiled together with the tests, and the wheel.
.PHONY: macos macos-arm64 macos-x86_64 wheel test-install
CHECKS += macos wheel
CHECK_NEEDS += macos wheel

macos: macos-arm64 macos-x86_64

macos-arm64 macos-x86_64: macos-%: $(call needs,build macos)
	ONEMIL_ZIG="$$($(VENV)/bin/python -c 'import ziglang; print(ziglang.__path__[0])')/zig" \
	$(call configure,build/$@,--no-warn-unused-cli --toolchain cmake/zig-macos.cmake \
		-DONEMIL_ARCHITECTURE=$*)
	$(CMAKE) --build build/$@

# On Linux, auditwheel refuses a wheel that needs more than the system's libraries, and tags it for the oldest glibc
# that it runs on.
wheel: $(call needs,wheel)
	rm -rf dist build/wheel
	MAKEFLAGS= $(VENV)/bin/python -m build --wheel -C cmake.define.ONEMIL_PINNED=ON \
		--outdir $(if $(LINUX),build/wheel,dist)
	$(if $(LINUX),$(VENV)/bin/auditwheel repair --wheel-dir dist build/wheel/*.whl)

test-install: $(call needs,demo) wheel all
	$(PY) tools/check_install.py dist/*.whl

LINUX = $(filter Linux,$(shell uname))
