#pragma once

#include <filesystem>
#include <string>

#include "models/weights/published.h"

namespace yolamp::tools {

// Where `name` is to be had: at the mirror if there is one, and otherwise at its publisher. A mirror may also hold
// files that no publisher has, which have no licence or checksum. Any other name is a usage error.
models::PublishedWeights download_source(const std::string& name);

struct CachedWeights {
  std::filesystem::path path;
  std::string sha256;
};

// Downloads `source` into the cache, unless a good copy is there and `force` is false. A file enters the cache only if
// it has its checksum, where one is known, and can be read as weights.
CachedWeights download_weights(const models::PublishedWeights& source, bool force);

}  // namespace yolamp::tools
