# Each target installs what is missing, then runs CMake. docs/install.md describes the settings.
BUILD ?= build
export BUILD CUDA DEPS JOBS OPTIONS

.PHONY: build test demo sim lint clean
.NOTPARALLEL:

build test sim:
	@tools/setup/build.sh $@

demo: build
	"$(BUILD)/bin/train" --amp

lint:
	@tools/setup/lint.sh

clean:
	@if [ -e "$(BUILD)/CMakeLists.txt" ]; then echo "$(BUILD) holds sources, and is kept." >&2; exit 2; fi
	@if [ -d "$(BUILD)/CMakeFiles" ]; then rm -rf "$(BUILD)"; fi
