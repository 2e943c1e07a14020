#include <algorithm>
#include <array>

#include "common/folders.h"
#include "common/json.h"
#include "common/log.h"
#include "tools/commands/commands.h"
#include "tools/download/cached_weights.h"

namespace yolamp::tools {
namespace {

constexpr auto kDownloadOptions = std::to_array<options::OptionSpec>({
    {"names", options::OptionSpec::Arity::many, "", "The files to download, such as yolo11n.pt"},
    {"force", options::OptionSpec::Arity::flag, "", "Downloads a file again although the cache has it"},
    {"list", options::OptionSpec::Arity::flag, "", "Lists the published weights, and downloads nothing"},
});

Output list_published() {
  std::string text;
  auto json = nlohmann::ordered_json::array();
  for (const models::PublishedWeights& weights : models::published_weights()) {
    text += fmt::format("{:<17}{:<10}{}\n", weights.name, weights.licence, weights.url);
    json.push_back({{"name", weights.name}, {"license", weights.licence}, {"url", weights.url}});
  }
  return {text, json_text(json)};
}

void log_licence(const models::PublishedWeights& source) {
  if (source.licence.empty()) {
    log::info("{} is the mirror's own file, so its licence is not known.", source.name);
  } else {
    log::info("Ultralytics publishes {} under the licence {}.", source.name, source.licence);
  }
}

Output run_download(const options::OptionValues& values) {
  if (values.flag("list")) return list_published();
  if (!values.flag("names"))
    fail(ErrorKind::usage, "download needs a name, as in: yolamp download yolo11n.pt. --list lists the names.");
  // Every name is checked before anything is downloaded.
  std::vector<models::PublishedWeights> sources;
  std::ranges::transform(values.words("names"), std::back_inserter(sources), download_source);

  Output output;
  auto json = nlohmann::ordered_json::array();
  for (const models::PublishedWeights& source : sources) {
    try {
      const auto [path, sha256] = download_weights(source, values.flag("force"));
      log_licence(source);
      if (std::error_code ignored; is_present(source.name) && !std::filesystem::equivalent(source.name, path, ignored))
        log::warn("The current folder has a {} too, and --weights takes that one first.", source.name);
      output.text += path.string() + "\n";
      json.push_back({{"name", source.name}, {"path", path.string()}, {"sha256", sha256}});
    } catch (const Error& error) {
      // The other files are still downloaded, and the last failure gives the exit code.
      if (output.error) log::write(log::Level::error, output.error->what());
      output.error = error;
    }
  }
  output.json = json_text(json);
  return output;
}

}  // namespace

Command download_command() {
  return {.name = "download",
          .summary = "Downloads pretrained weights into the cache, where --weights finds them by name",
          .options = kDownloadOptions,
          .run = run_download,
          .positional = "names"};
}

}  // namespace yolamp::tools
