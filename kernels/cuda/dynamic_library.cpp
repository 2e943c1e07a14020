#include "kernels/cuda/dynamic_library.h"

#include <dlfcn.h>

namespace yolamp::cuda {

void* open_library(const std::string& path, std::string& error) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const char* cause = dlerror();
    error = cause != nullptr ? cause : "unknown cause";
  }
  return library;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

}  // namespace yolamp::cuda
