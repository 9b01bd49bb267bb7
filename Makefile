# A thin front for CMake that first installs what is missing, on Debian 12.
# With your own MLIR, use CMake directly: see docs/tools.md.

BUILD_PACKAGES = ca-certificates clang-22 cmake libdlpack-dev libgtest-dev libmlir-22-dev \
	libzstd-dev lld-22 llvm-22-dev llvm-22-tools mlir-22-tools ninja-build python3-venv zlib1g-dev
LINT_PACKAGES = clang-format-22 clang-tidy-22 git
JOBS ?= $(shell nproc)

.PHONY: build run test flash-attention-4 lint format clean setup lint-tools

build: setup
	test -f build/build.ninja || cmake -S . -B build -G Ninja
	cmake --build build -j $(JOBS)

run: build
	build/bin/fa4-opt examples/fp4_kv.mlir --emit=ptx -o build/fp4_kv.ptx
	build/bin/fa4-run examples/fp4_kv.mlir --chip=sm_100a --check

test: build
	cmake --build build --target check-fa4
	ctest --test-dir build --output-on-failure --no-tests=error -j $(JOBS)
	.venv/bin/python -m pytest test/python test/foreign -rs

# The real FlashAttention-4 on the simulator. It installs 2 GB under build/.
PEER = build/flash-attention-4

flash-attention-4: build $(PEER)/dense.ptx $(PEER)/causal.ptx $(PEER)/pair.ptx
	.venv/bin/python scripts/run_flash_attention_4.py

$(PEER)/%.ptx: scripts/compile_flash_attention_4.py $(PEER)/installed
	$(PEER)/environment/bin/python $< $* $@

$(PEER)/installed: scripts/install-flash-attention-4.sh
	$< $(PEER)/environment
	touch $@

CXX_FILES = git ls-files -z -co --exclude-standard '*.c' '*.cpp' '*.h'

lint: build lint-tools
	$(CXX_FILES) | xargs -0 clang-format-22 --dry-run --Werror
	.venv/bin/python -m ruff check
	.venv/bin/python -m ruff format --check
	.venv/bin/python -m mypy
	.venv/bin/python scripts/tidy.py --jobs $(JOBS)

format: setup lint-tools
	$(CXX_FILES) | xargs -0 clang-format-22 -i
	.venv/bin/python -m ruff format

clean:
	rm -rf build

setup:
	@scripts/install-packages.sh $(BUILD_PACKAGES)
	@scripts/make-venv.sh

lint-tools: setup
	@scripts/install-packages.sh $(LINT_PACKAGES)
