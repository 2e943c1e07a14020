#include "tools/download/cached_weights.h"

#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <array>

#include "common/files.h"
#include "common/folders.h"
#include "common/log.h"
#include "common/text.h"
#include "models/weights/weights_file.h"
#include "tools/download/http.h"

namespace yolamp::tools {
namespace fs = std::filesystem;
namespace {

// As much as a weights file may have.
constexpr size_t kMostWeightsBytes = size_t{4} << 30;

std::string sha256_of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

// Returns the checksum of `file`, or throws a data error that says why it is not the weights of `source`. Most files
// have no known checksum, so reading them is what tells weights from an error page, or from a transfer that ended
// early.
std::string verify(const fs::path& file, const models::PublishedWeights& source) {
  const std::string sha256 = sha256_of(read_file(file, ErrorKind::data));
  if (!source.sha256.empty() && sha256 != source.sha256) {
    fail(ErrorKind::data, "the checksum is wrong: its SHA-256 is {}, and that of the publisher's {} is {}.", sha256,
         source.name, source.sha256);
  }
  try {
    models::read_weights(file);
  } catch (const Error& error) {
    // The file may be a temporary one, whose name means nothing to the user.
    const std::string_view message = error.what();
    const std::string place = file.string() + ": ";
    fail(error.kind(), "{}", message.starts_with(place) ? message.substr(place.size()) : message);
  }
  return sha256;
}

std::optional<std::string> checksum_of_good_copy(const fs::path& path, const models::PublishedWeights& source) {
  if (!is_present(path)) return std::nullopt;
  try {
    return verify(path, source);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::data) throw;
    log::warn("{} is downloaded again, because {}", path.string(), error.what());
    return std::nullopt;
  }
}

// Each process checks a file of its own and then renames it, so several can download the same name without a lock.
std::string store_verified(std::string_view bytes, const fs::path& path, const models::PublishedWeights& source) {
  const fs::path draft = temporary_name_for(path);
  write_atomically(draft, bytes);
  try {
    std::string sha256 = verify(draft, source);
    rename_file(draft, path);
    return sha256;
  } catch (...) {
    std::error_code ignored;
    fs::remove(draft, ignored);
    throw;
  }
}

}  // namespace

models::PublishedWeights download_source(const std::string& name) {
  if (!models::is_weights_name(name)) {
    fail(ErrorKind::usage,
         "'{}' is not the name of a weights file, such as yolo11n.pt.{} A name has no folder or URL, and ends in .pt "
         "or .safetensors.",
         name, name.find('/') == std::string::npos ? models::suggest_published(name) : "");
  }
  const models::PublishedWeights* published = models::find_published(name);
  const std::string mirror = models::weights_mirror();
  if (published == nullptr && mirror.empty()) {
    fail(ErrorKind::usage,
         "{} is not among the published weights that yolamp can load.{} 'yolamp download --list' lists them.", name,
         models::suggest_published(name));
  }
  models::PublishedWeights source = published != nullptr ? *published : models::PublishedWeights{.name = name};
  if (!mirror.empty()) source.url = fmt::format("{}/{}", mirror, name);
  return source;
}

CachedWeights download_weights(const models::PublishedWeights& source, bool force) {
  const std::optional<fs::path> cache = models::weights_cache();
  if (!cache) fail(ErrorKind::write, "there is no cache to download into. Set XDG_CACHE_HOME or HOME.");
  const fs::path path = fs::absolute(*cache / source.name);
  if (const std::optional<std::string> sha256 = force ? std::nullopt : checksum_of_good_copy(path, source)) {
    log::info("{} is already downloaded.", source.name);
    return {path, *sha256};
  }
  if (!cache_folder()) {
    fail(ErrorKind::write, "{}: the cache cannot be written. Set XDG_CACHE_HOME to a folder that can.",
         cache->parent_path().string());
  }
  make_folders(*cache);
  const std::string url = without_credentials(source.url);
  log::info("Downloading {}", url);
  try {
    const std::string bytes = http_get(source.url, source.name, kMostWeightsBytes);
    const std::string sha256 = store_verified(bytes, path, source);
    log::info("Downloaded {} ({}). {}", source.name, format_bytes(bytes.size()),
              source.sha256.empty() ? "No checksum is known for it." : "Its checksum is right.");
    return {path, sha256};
  } catch (const Error& error) {
    fail(error.kind(), "cannot download {}: {}", url, error.what());
  }
}

}  // namespace yolamp::tools
