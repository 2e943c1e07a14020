#pragma once

#include "tools/commands/commands.h"
#include "trainer/inference/pipeline.h"

namespace yolamp::tools {

// What detect prints: a line, or an entry of a JSON list, for each image and frame. Those of images are held back, so
// that a run which fails or starts again prints nothing. A video may be of any length, so each frame is printed at
// once.
class DetectOutput {
 public:
  // The arguments must outlive this.
  DetectOutput(const tasks::Task& task, std::span<const std::string> names, const PrintOutput& print)
      : task_(task), names_(names), print_(print) {}

  void add(const inference::Source& source, const inference::ImageResult& result);
  bool has_printed() const { return has_printed_; }
  int unread_sources() const { return unread_; }
  // Returns what has not been printed, with the end of the list.
  Output finish(std::optional<Error> error);

 private:
  const tasks::Task& task_;
  std::span<const std::string> names_;
  const PrintOutput& print_;
  Output held_{.json = "[\n"};
  bool has_entries_ = false, has_printed_ = false;
  int unread_ = 0;
};

}  // namespace yolamp::tools
