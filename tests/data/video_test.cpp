#include <cmath>
#include <numeric>

#include "data/video/video_reader.h"
#include "data/video/video_writer.h"
#include "tests/support/videos.h"

namespace yolamp::testing {
namespace {

class Videos : public ::testing::Test, public Sandbox {
 protected:
  void SetUp() override { SKIP_WITHOUT_FFMPEG(); }

  // Makes 20 frames of 64x48 pixels at 25 a second. The left half of frame N has the grey level 10 N, and the right
  // half is white. `outputs` are ffmpeg's arguments for one or more files.
  void make(std::string_view outputs) const {
    std::string pixels;
    for (int frame = 1; frame <= 20; ++frame) {
      for (int row = 0; row < 48; ++row)
        pixels += std::string(32, static_cast<char>(10 * frame)) + std::string(32, '\xFF');
    }
    write("frames", pixels);
    ffmpeg(*this, fmt::format("-f rawvideo -pixel_format gray -video_size 64x48 -framerate 25 -i frames {}", outputs));
  }

  struct Read {
    std::vector<int> numbers;  // of the frames, by their grey levels
    data::Image first;
    data::Playback playback;
    std::string error;
  };

  Read read_video(const std::string& name, int stride = 1) const {
    Read read;
    try {
      data::VideoReader reader(path() / name, stride);
      while (const std::optional<data::Image> frame = reader.next()) {
        if (read.numbers.empty()) read.first = *frame;
        EXPECT_EQ(frame->size, read.first.size);
        read.playback = reader.playback(frame->size);
        read.numbers.push_back(
            static_cast<int>(std::lround(std::min(frame->pixels.front(), frame->pixels.back()) / 10.0)));
      }
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::data);
      read.error = error.what();
    }
    return read;
  }

  static std::vector<int> first_frames(size_t count) {
    std::vector<int> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 1);
    return numbers;
  }
};

TEST_F(Videos, GiveEachFrameOnceInAnyFormat) {
  make("-pix_fmt yuv420p a.mp4 -c:v ffv1 -pix_fmt yuv420p10le ten.mkv -c:v ffv1 grey.mkv -q:v 2 a.avi -q:v 2 a.ts");
  for (const char* name : {"a.mp4", "ten.mkv", "grey.mkv", "a.avi", "a.ts"}) {
    const Read read = read_video(name);
    EXPECT_EQ(read.numbers, first_frames(20)) << name;
    EXPECT_EQ(read.playback.frames_per_second, 25) << name;
    EXPECT_EQ(read.error, "");
  }
}

TEST_F(Videos, KeepTheirLengthUnderAVariableRateAndAStride) {
  // The last ten frames come five times as slowly, so 19 intervals take 59/25 seconds.
  make("-vf setpts='max(PTS,5*PTS-36)' -c:v ffv1 uneven.mkv");
  const Read all = read_video("uneven.mkv");
  EXPECT_EQ(all.numbers, first_frames(20));
  EXPECT_NEAR(all.playback.frames_per_second, 19 * 25 / 59.0, 1e-3);
  const Read some = read_video("uneven.mkv", 3);
  EXPECT_EQ(some.numbers, (std::vector{3, 6, 9, 12, 15, 18}));
  EXPECT_DOUBLE_EQ(some.playback.frames_per_second, all.playback.frames_per_second / 3);
}

TEST_F(Videos, KeepTheirSizeAndTheirStrideWhereTheStreamChangesSize) {
  make("-q:v 2 -f mpeg2video first -q:v 2 -s 32x32 -f mpeg2video second");
  write("both.mpg", read("first") + read("second"));
  const std::vector<int> all = read_video("both.mpg").numbers;
  ASSERT_GE(all.size(), 39);
  std::vector<int> every_seventh;
  for (size_t i = 6; i < all.size(); i += 7) every_seventh.push_back(all[i]);
  EXPECT_EQ(read_video("both.mpg", 7).numbers, every_seventh);
}

TEST_F(Videos, AreTurnedUprightWithTheirPixelsShape) {
  make("-vf setsar=2 -pix_fmt yuv420p wide.mp4");
  EXPECT_EQ(read_video("wide.mp4").playback.pixel_aspect, 2);
  // A phone that is held upright stores this matrix, a quarter turn clockwise, 44 bytes after the track header's name.
  std::string bytes = read("wide.mp4");
  const size_t matrix = bytes.find("tkhd") + 44;
  bytes[matrix + 1] = bytes[matrix + 17] = 0;
  bytes[matrix + 5] = 1;
  bytes[matrix + 12] = bytes[matrix + 13] = '\xFF';
  write("phone.mp4", bytes);
  const Read read = read_video("phone.mp4");
  ASSERT_EQ(read.first.size, (data::Size{48, 64}));
  EXPECT_LT(read.first.pixels.front(), 20) << "the left half is now at the top";
  EXPECT_EQ(read.playback.pixel_aspect, 0.5);
}

TEST_F(Videos, GiveTheirFirstFramesAndThenAnErrorIfTheyAreCutOff) {
  make("-c:v png -movflags +faststart a.mov -c:v ffv1 -g 1 a.mkv -c:v png a.avi -q:v 2 -g 1 a.ts");
  // Two of the cuts lie exactly between frames.
  const auto last_frame = [&](const char* name) { return read(name).rfind("\x89PNG"); };
  for (const auto& [name, size] : {std::pair{"a.mov", last_frame("a.mov")},
                                   {"a.avi", last_frame("a.avi") - 8},
                                   {"a.mkv", read("a.mkv").size() * 2 / 3},
                                   {"a.ts", 188 * 30 + 1}}) {
    write(name, read(name).substr(0, size));
    const Read read = read_video(name);
    EXPECT_GE(read.numbers.size(), 5) << name;
    EXPECT_EQ(read.numbers, first_frames(std::min<size_t>(read.numbers.size(), 19))) << name;
    EXPECT_TRUE(contains(read.error, {name, "is damaged", fmt::format("the {} frames", read.numbers.size())}));
  }
}

TEST_F(Videos, AreRefusedWithTheCauseIfTheyHaveNoFramesOfTheirOwn) {
  make("real.avi -frames:v 1 cover.png");
  ffmpeg(*this, "-f lavfi -i sine=d=0.1 -i cover.png -map 0 -map 1 -c:v copy -disposition:v attached_pic song.mp4");
  write("empty.mp4", "");
  write("playlist.mp4", "ffconcat version 1.0\nfile real.avi\n");
  EXPECT_TRUE(contains(read_video("song.mp4").error, {"song.mp4", "no video stream"}));
  EXPECT_TRUE(contains(read_video("empty.mp4").error, {"is empty"}));
  EXPECT_TRUE(contains(read_video("playlist.mp4").error, {"not in a video format"}));
}

TEST_F(Videos, AreWrittenAtTheirSizeRateAndPixelShape) {
  const auto written = [&](data::Size size, data::Playback playback) {
    data::VideoWriter writer(path() / "out.mp4", size, playback);
    for (int frame = 0; frame < 3; ++frame) writer.write(data::Image(size));
    writer.finish();
    return ffprobe(*this, "out.mp4", "width,height,sample_aspect_ratio,r_frame_rate,nb_read_frames");
  };
  EXPECT_EQ(written({64, 48}, {30000 / 1001.0, 4 / 3.0}), "64,48,4:3,30000/1001,3");
  EXPECT_EQ(written({33, 17}, {0.25, 1}), "33,17,1:1,1/4,3");
}

TEST_F(Videos, LeaveNoFileUnlessTheyAreFinished) {
  std::filesystem::create_directory(path() / "out");
  data::VideoWriter(path() / "out/a.mp4", {640, 480}, {}).write(data::Image({640, 480}));
  EXPECT_TRUE(std::filesystem::is_empty(path() / "out"));
}

}  // namespace
}  // namespace yolamp::testing
