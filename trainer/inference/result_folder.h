#pragma once

#include <set>

#include "common/folders.h"
#include "data/images/draw.h"
#include "trainer/inference/sources.h"
#include "trainer/tasks/task.h"

namespace yolamp::inference {

struct SaveOptions {
  std::filesystem::path folder;  // PROJECT/NAME
  Numbering numbering;
  bool pictures = true, labels = false, crops = false;
  bool confidences = false;  // in the label files
  data::DrawOptions drawing;

  bool needs_pixels() const { return pictures || crops; }
  bool saves_anything() const { return needs_pixels() || labels; }
};

// The files that detect writes. It is a usage error if one of them would replace a source image or its label file.
class ResultFolder {
 public:
  // Makes the folder, if there is anything to save.
  ResultFolder(const tasks::Task& task, SaveOptions options, std::span<const Source> sources,
               std::vector<std::string> names);

  const std::filesystem::path& path() const { return options_.folder; }
  // Any number of threads may call this. `image` needs only its size unless pixels are saved.
  void save(const Source& source, data::Image image, std::span<const Detection> detections) const;

 private:
  std::filesystem::path label_file(const Source& source) const;
  void refuse_input(const std::filesystem::path& file) const;
  std::filesystem::path prepare(const std::filesystem::path& file) const;

  const tasks::Task& task_;
  SaveOptions options_;
  std::vector<std::string> names_;
  std::set<std::string> inputs_;  // the files that must not be replaced, with links resolved
};

}  // namespace yolamp::inference
