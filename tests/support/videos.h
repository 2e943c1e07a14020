#pragma once

#include "common/text.h"
#include "data/video/ffmpeg.h"
#include "tests/support/program.h"

namespace yolamp::testing {

#define SKIP_WITHOUT_FFMPEG() \
  if (!::yolamp::data::has_ffmpeg()) GTEST_SKIP() << "needs ffmpeg"

// Runs ffmpeg in the sandbox. `arguments` are split at spaces.
inline void ffmpeg(const Sandbox& sandbox, std::string_view arguments) {
  const std::vector<std::string_view> words = split(arguments, ' ');
  ASSERT_TRUE(sandbox.run(Words{"ffmpeg", "-v", "error", "-y"} + Words(words.begin(), words.end())).ended(0));
}

// What ffprobe finds of a video's stream, such as "64,48" for the entries "width,height".
inline std::string ffprobe(const Sandbox& sandbox, const std::string& file, const std::string& entries) {
  return std::string(trim(sandbox
                              .run({"ffprobe", "-v", "error", "-count_frames", "-show_entries", "stream=" + entries,
                                    "-of", "csv=p=0", "file:" + file})
                              .out));
}

}  // namespace yolamp::testing
