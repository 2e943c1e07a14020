#include "kernels/cuda/cudnn/api.h"

#include <array>
#include <optional>

#include "common/error.h"
#include "kernels/cuda/dynamic_library.h"
#include "kernels/cuda/library_search.h"

namespace yolamp::cuda {
namespace fs = std::filesystem;
namespace {

// libcudnn.so.9 is a shim that opens its parts by name on first use, and ends the process if it cannot. Opening them
// first, from the same folder, makes that an error and keeps it from mixing two installations.
constexpr std::array kParts = {"libcudnn_graph.so.9", "libcudnn_heuristic.so.9", "libcudnn_engines_precompiled.so.9",
                               "libcudnn_engines_runtime_compiled.so.9"};

std::optional<CudnnApi> open_in(const fs::path& folder, std::string& error) {
  CudnnApi api{.path = folder / "libcudnn.so.9"};
  void* library = open_library(api.path, error);
  if (library == nullptr) return std::nullopt;
  for (const char* part : kParts) {
    if (open_library(folder / part, error) == nullptr) return std::nullopt;
  }
  const char* missing = nullptr;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(find_symbol(library, name));
    if (function == nullptr) missing = name;
  };
#define YOLAMP_FIND(name) find(api.name, #name);
  YOLAMP_CUDNN_FUNCTIONS(YOLAMP_FIND)
#undef YOLAMP_FIND
  if (missing == nullptr) return api;
  error = fmt::format("it has no {}", missing);
  return std::nullopt;
}

// Some engines open cuBLASLt or NVRTC by name, and would miss them in a folder that only we know of.
// Where they are absent, the other engines still work.
void open_companions(const CudnnApi& api, const std::vector<fs::path>& folders) {
  for (const char* stem : {"libcublasLt.so", "libnvrtc.so"}) {
    const std::string name = fmt::format("{}.{}", stem, api.cudnnGetCudartVersion() / 1000);
    std::string error;
    for (const fs::path& folder : folders) {
      if (open_library(folder / name, error) != nullptr) break;
    }
  }
}

}  // namespace

std::string CudnnApi::explain(cudnnStatus_t status) const {
  std::array<char, 512> detail{};
  cudnnGetLastErrorString(detail.data(), detail.size());
  return detail[0] != '\0' ? fmt::format("{} ({})", cudnnGetErrorString(status), detail.data())
                           : cudnnGetErrorString(status);
}

void CudnnApi::check(cudnnStatus_t status, const char* action) const {
  if (status != CUDNN_STATUS_SUCCESS) fail(ErrorKind::device, "cuDNN failed in {}: {}.", action, explain(status));
}

CudnnApi load_cudnn() {
  const std::vector<fs::path> folders = library_folders();
  std::string tried;
  for (const fs::path& folder : folders) {
    std::string error;
    if (const std::optional<CudnnApi> api = open_in(folder, error)) {
      open_companions(*api, folders);
      return *api;
    }
    const std::string place = folder.empty() ? "the loader's path" : folder.string();
    tried += error.starts_with(place) ? fmt::format("\n  {}", error) : fmt::format("\n  {}: {}", place, error);
  }
  fail(ErrorKind::device,
       "cuDNN 9 (libcudnn.so.9) was not found. Tried:{}\nInstall it, and name its lib folder in YOLAMP_LIBRARY_PATH.",
       tried);
}

}  // namespace yolamp::cuda
