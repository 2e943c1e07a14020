#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The pretrained weights that `yolamp download` brings, and the cache in which --weights then finds them.
namespace yolamp::models {

struct PublishedWeights {
  std::string name;
  std::string url;
  std::string_view licence;
  std::string_view sha256;  // empty if it is not known
};

// The publishers' models that yolamp can load.
const std::vector<PublishedWeights>& published_weights();
// Null if no publisher has a file of that name.
const PublishedWeights* find_published(std::string_view name);
// Returns " Did you mean 'x'?" if a published name is spelt like `name`, and otherwise an empty string.
std::string suggest_published(std::string_view name);

// The URL in $YOLAMP_WEIGHTS_URL without its final slashes, or an empty string.
std::string weights_mirror();

// Whether `name` is that of a .pt or .safetensors file, and means the same in a URL, a folder and a shell.
bool is_weights_name(std::string_view name);

// The folder of downloaded weights, which may not exist yet. Empty if the user has no cache.
std::optional<std::filesystem::path> weights_cache();

// The downloaded file that `given` stands for. Empty if `given` itself exists, or if there is no such download.
std::optional<std::filesystem::path> downloaded_weights(const std::filesystem::path& given);

// Returns `given` if it exists, and otherwise the downloaded file of that name. If there is neither, the data error
// gives the command that downloads it.
std::filesystem::path find_weights(const std::filesystem::path& given);

}  // namespace yolamp::models
