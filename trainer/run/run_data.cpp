#include "trainer/run/run_data.h"

#include "common/folders.h"
#include "common/log.h"
#include "common/yaml.h"

namespace yolamp::run {

std::string data_of_run(const std::filesystem::path& weights) {
  const std::filesystem::path folder = std::filesystem::absolute(weights).lexically_normal().parent_path();
  if (folder.filename() != "weights") return "";
  for (const char* name : {"opt.yaml", "args.yaml"}) {
    if (!is_present(folder.parent_path() / name)) continue;
    try {
      return Yaml::load(folder.parent_path() / name, ErrorKind::data).at("data").text();
    } catch (const Error& error) {
      log::warn("The run's data set is not known: {}", error.what());
    }
  }
  return "";
}

}  // namespace yolamp::run
