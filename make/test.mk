# The test suite: plain, under AddressSanitizer and UndefinedBehaviorSanitizer, and under ThreadSanitizer.
.PHONY: test-programs test test-coreml test-sanitized test-threads
# The optimised build runs the suite through the stand-in for Core ML, and the sanitized one on the simulator. The
# stand-in computes with the simulator, so a third run, of `test`, would reach no more code.
CHECKS += test-coreml test-sanitized test-threads
CHECK_NEEDS += test

PYTEST = -m pytest -q -n auto --dist worksteal -p no:cacheprovider $(PYTEST_OPTIONS)
SANITIZED = -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG="-O1 -g1"
THREAD_TESTS := $(basename $(notdir $(shell grep -lE 'pthread_create|om_pool_' /dev/null $(wildcard tests/unit/*.c))))

test-programs: all
	$(CMAKE) --build $(BUILD)

test test-coreml: $(call needs,test) test-programs
	$(PY) $(PYTEST)

test-coreml: ENGINE = coreml

# Python is not built with the sanitizer, so its run-time library is preloaded, followed by the C++ library whose
# exceptions it must intercept. Python leaks by design; the C programs that the tests start are checked for leaks.
# The sanitizer's own allocator may stay locked in the child of a busy parent, so only `test-coreml` forks one.
test-sanitized: $(call needs,build test)
	$(call configure,build/sanitized,$(SANITIZED) -DONEMIL_SANITIZE=address$(comma)undefined)
	$(CMAKE) --build build/sanitized
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) libstdc++.so.6" UBSAN_OPTIONS=print_stacktrace=1 \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2:alloc_dealloc_mismatch=0 \
	$(call python,build/sanitized) $(PYTEST) --capture=sys -k "not (test_a_child_gets_right_answers_and_ends and not nothing)"

# ThreadSanitizer cannot place its shadow memory under the address randomisation of recent Linux kernels.
test-threads: $(call needs,build)
	$(call configure,build/threads,$(SANITIZED) -DONEMIL_SANITIZE=thread)
	$(CMAKE) --build build/threads --target $(addprefix unit_,$(THREAD_TESTS))
	cd build/threads && for test in $(THREAD_TESTS); do \
		$$(setarch -R true 2>/dev/null && echo setarch -R) unit/$$test || exit; done

comma := ,
