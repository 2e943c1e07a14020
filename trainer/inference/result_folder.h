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

// The files that detect writes. It is a usage error if one of them would replace a source or an image's label file.
class ResultFolder {
 public:
  // Makes the folder, if there is anything to save.
  ResultFolder(const tasks::Task& task, SaveOptions options, std::span<const Source> sources,
               std::vector<std::string> names);

  const std::filesystem::path& path() const { return options_.folder; }
  bool saves_pictures() const { return options_.pictures; }
  // Where the source's copy with the boxes is to be written. Its folder is made.
  std::filesystem::path prepare_picture(const Source& source) const { return prepare(path() / source.picture); }

  // Saves the results of an image, or of a video's `frame`. A frame is not written, but is left in `image` with its
  // boxes drawn. `image` needs only its size unless pixels are saved. Any number of threads may call this.
  void save(const Source& source, int64_t frame, data::Image& image, std::span<const Detection> detections) const;

 private:
  std::filesystem::path label_file(const std::string& stem) const;
  void refuse_input(const std::filesystem::path& file) const;
  std::filesystem::path prepare(const std::filesystem::path& file) const;

  const tasks::Task& task_;
  SaveOptions options_;
  std::vector<std::string> names_;
  std::set<std::string> inputs_;  // the files that must not be replaced, with links resolved
};

}  // namespace yolamp::inference
