# The kernels' unit tests for instruction sets that an x86-64 machine with AVX2 lacks.
#
# test-neon runs them for arm64 under QEMU. On Debian: dpkg --add-architecture arm64, then install
# gcc-aarch64-linux-gnu, qemu-user and libcmocka-dev:arm64.
# test-wide runs the AVX-512 kernels' 16 lanes on AVX2: all of their logic, but none of their few intrinsics.
.PHONY: test-neon test-wide

ISA_TESTS := elementwise movement products quantised_products reductions vector_math windows
ISA_SOURCES := $(addprefix src/base/,arena.c dtype.c error.c pool.c tensor.c) \
	$(wildcard src/kernels/*.c src/kernels/*/*.c) tests/unit/support/samples.c tests/unit/support/trial.c
ISA_HEADERS := $(wildcard src/base/*.h src/kernels/*.h src/kernels/*/*.h tests/unit/support/*.h)
ISA_FLAGS := -std=c11 -O2 -Wall -Wextra -Wno-psabi -D_GNU_SOURCE -fno-math-errno -ffp-contract=fast \
	-Iinclude -Isrc -Itests/unit
CMOCKA = $(shell $(VENV)/bin/python cmake/fetch.py cmocka)

# $(call isa_rules,NAME,COMPILER,RUNNER,LINK_FLAGS)
define isa_rules
build/$(1)/%.o: %.c $$(ISA_HEADERS) | $(call needs,build)
	@mkdir -p $$(@D) && $(2) $$(ISA_FLAGS) -c $$< -o $$@

$$(ISA_TESTS:%=build/$(1)/%): build/$(1)/%: build/$(1)/tests/unit/%.o $$(ISA_SOURCES:%.c=build/$(1)/%.o)
	@$(2) $$^ -o $$@ $(4) -lcmocka -lm -lpthread -ldl

test-$(1): $$(ISA_TESTS:%=build/$(1)/%)
	@for test in $$^; do $(3) $$$$test || exit; done
endef

build/neon/%_dot.o: ISA_FLAGS += -march=armv8.2-a+dotprod
$(eval $(call isa_rules,neon,aarch64-linux-gnu-gcc -idirafter /usr/include,qemu-aarch64))
$(eval $(call isa_rules,wide,$(CC) -mavx2 -mfma -mf16c -DOM_ASSUME_ISA=OM_ISA_AVX512 -isystem $$(CMOCKA)/include,,\
	-L$$(CMOCKA)/lib -Xlinker -rpath=$$(CMOCKA)/lib))
