#include "data/images/decode.h"
#include "data/video/video_reader.h"
#include "tests/support/videos.h"
#include "trainer/inference/pipeline.h"

namespace yolamp::testing {
namespace {

// Stands in for a predictor, and reports the bounds of each frame's red pixels.
std::vector<std::vector<Detection>> find_red(const models::Input& input,
                                             std::span<const inference::PlacedImage> images) {
  std::vector<std::vector<Detection>> detections;
  const uint8_t* pixel = input.pixels.data();
  for (const inference::PlacedImage& image : images) {
    Box box{1e9F, 1e9F, 0, 0};
    for (int i = 0; i < input.shape.h * input.shape.w; ++i, pixel += 3) {
      if (pixel[0] < 128) continue;
      const auto [y, x] = std::div(i, input.shape.w);
      box = {std::min<float>(box.x1, x), std::min<float>(box.y1, y), std::max<float>(box.x2, x + 1),
             std::max<float>(box.y2, y + 1)};
    }
    const Detection detection{image.placement.to_image(box).clipped(image.size.width, image.size.height), 0, 0.75F};
    detections.push_back(box.x2 > 0 ? std::vector{detection} : std::vector<Detection>{});
  }
  return detections;
}

data::Image with_red_box(data::Size size, const Box& box) {
  data::Image image(size);
  for (auto y = static_cast<int>(box.y1); y < static_cast<int>(box.y2); ++y) {
    for (auto x = static_cast<int>(box.x1); x < static_cast<int>(box.x2); ++x)
      image.pixels[3 * (y * size.width + x)] = 255;
  }
  return image;
}

std::vector<Detection> merge(std::vector<tasks::WindowDetections> windows) {
  return windows.size() == 1 ? windows[0].detections : tasks::merge_windows(windows, {});
}

std::vector<inference::ImageResult> results_of(std::span<const inference::Source> sources,
                                               const inference::ResultFolder& folder,
                                               const inference::DetectOptions& options) {
  std::vector<inference::ImageResult> results;
  inference::detect_all(
      sources, {find_red, merge}, folder, options,
      [&](const inference::Source&, const inference::ImageResult& result) { results.push_back(result); });
  return results;
}

TEST(Detection, GivesEachImageItsOwnBoxesInItsOwnPixels) {
  const Sandbox sandbox;
  const std::vector<std::pair<data::Size, Box>> scenes{{{128, 50}, {20, 10, 60, 40}},
                                                       {{128, 50}, {70, 4, 120, 30}},
                                                       {{30, 64}, {4, 30, 20, 60}},
                                                       {{16, 12}, {2, 3, 9, 10}}};
  for (size_t i = 0; i < scenes.size(); ++i) {
    data::write_image(sandbox / fmt::format("{}.png", i), with_red_box(scenes[i].first, scenes[i].second));
  }
  const std::vector<inference::Source> sources = inference::find_sources(Words{sandbox.path()}, {"runs"});
  for (const inference::DetectOptions& options :
       {inference::DetectOptions{{64, 64}}, inference::DetectOptions{{64, 96}, 0, 3, 2},
        inference::DetectOptions{{64, 64}, 32, 4, 1}}) {
    const inference::ResultFolder folder(
        tasks::detection_task(), {.folder = sandbox / "out", .labels = true, .crops = true}, sources, {"../red"});
    const std::vector<inference::ImageResult> results = results_of(sources, folder, options);
    ASSERT_EQ(results.size(), scenes.size());
    for (size_t i = 0; i < scenes.size(); ++i) {
      ASSERT_EQ(results[i].detections.size(), 1);
      EXPECT_GT(iou(results[i].detections[0].box, scenes[i].second), 0.9) << i;
    }
  }
  // At a scale of 1 nothing is rounded.
  EXPECT_EQ(sandbox.read("out/labels/2.txt"), "0 0.4 0.703125 0.533333 0.46875\n");
  EXPECT_EQ(data::read_image(sandbox / "out/crops/_.._red/2_0.jpg").size, (data::Size{16, 30}));
  const data::Image drawn = data::read_image(sandbox / "out/2.png");
  const auto green_at = [&](int x, int y) { return drawn.pixels[3 * (y * 30 + x) + 1]; };
  EXPECT_GT(green_at(4, 45), 0) << "the box's left side";
  EXPECT_EQ(green_at(12, 45), 0) << "its inside";
}

TEST(Detection, JoinsTheTilesOfEachImageWithAnyBatchesAndThreads) {
  const Sandbox sandbox;
  const std::vector<std::pair<data::Size, Box>> scenes{
      {{400, 300}, {90, 80, 130, 120}}, {{400, 300}, {20, 50, 380, 250}}, {{60, 40}, {10, 10, 40, 30}}};
  for (size_t i = 0; i < scenes.size(); ++i)
    data::write_image(sandbox / fmt::format("{}.png", 2 * i), with_red_box(scenes[i].first, scenes[i].second));
  sandbox.write("1.png", "not a picture");
  const std::vector<inference::Source> sources = inference::find_sources(Words{sandbox.path()}, {"runs"});
  for (const inference::DetectOptions& options :
       {inference::DetectOptions{{64, 64, 3, {}, {128}}}, inference::DetectOptions{{96, 128, 3, {}, {100}}, 0, 5, 1}}) {
    const inference::ResultFolder folder(tasks::detection_task(), {.folder = sandbox / "out"}, sources, {"red"});
    std::vector<inference::ImageResult> results = results_of(sources, folder, options);
    ASSERT_EQ(results.size(), 4);
    EXPECT_FALSE(results[1].error.empty());
    results.erase(results.begin() + 1);
    for (size_t i = 0; i < scenes.size(); ++i) {
      ASSERT_EQ(results[i].detections.size(), 1) << i;
      EXPECT_GT(iou(results[i].detections[0].box, scenes[i].second), 0.9) << i;
    }
    std::filesystem::remove_all(folder.path());
  }
}

TEST(Detection, KeepsFramesInOrderWithAnyBatchesAndThreads) {
  SKIP_WITHOUT_FFMPEG();
  const Sandbox sandbox;
  const auto box_of = [](int frame) { return Box{4.F * frame, 8, 4.F * frame + 16, 40}; };
  for (int frame = 0; frame <= 9; ++frame)
    data::write_image(sandbox / fmt::format("{}.png", frame), with_red_box({64, 48}, box_of(frame)));
  ffmpeg(sandbox, "-start_number 1 -i %d.png -c:v png clip.mov");
  sandbox.write("bad.png", "text");
  const std::vector<inference::Source> sources = inference::find_sources(
      Words{sandbox / "0.png", sandbox / "bad.png", sandbox / "clip.mov", sandbox / "9.png"}, {"runs"});
  for (const inference::DetectOptions& options :
       {inference::DetectOptions{{64, 64}}, inference::DetectOptions{{64, 64}, 32, 4, 3}}) {
    const inference::ResultFolder folder(tasks::detection_task(),
                                         {.folder = sandbox / "out", .drawing = {.thickness = 4, .names = false}},
                                         sources, {"red"});
    const std::vector<inference::ImageResult> results = results_of(sources, folder, options);
    ASSERT_EQ(results.size(), 12);
    EXPECT_EQ(results[0].detections.at(0).box.x1, 0);
    EXPECT_TRUE(contains(results[1].error, {"bad.png"}));
    EXPECT_EQ(results[11].frame, 0);

    data::VideoReader drawn(folder.path() / "clip.mp4", 1);
    for (int frame = 1; frame <= 9; ++frame) {
      EXPECT_EQ(results[frame + 1].frame, frame);
      EXPECT_GT(iou(results[frame + 1].detections.at(0).box, box_of(frame)), 0.99) << frame;
      const data::Image image = drawn.next().value_or(data::Image({64, 48}));
      const auto level_at = [&](int x, int y) {
        const uint8_t* pixel = &image.pixels[3 * (y * 64 + x)];
        return pixel[0] + pixel[1] + pixel[2];
      };
      EXPECT_GT(level_at(4 * frame - 1, 24), 100) << "the line around the box of frame " << frame;
      EXPECT_LT(level_at(4 * frame + 21, 24), 60) << "where the next frame has its line";
    }
    EXPECT_FALSE(drawn.next());
  }
}

// Each source's path in the sandbox, and the name of its copy.
Words found_in(const Sandbox& sandbox, const Words& words) {
  Words whole;
  for (const std::string& word : words) whole.push_back(sandbox / word);
  Words found;
  for (const inference::Source& source : inference::find_sources(whole, {sandbox / "runs/exp", "-"}))
    found.push_back(source.path.lexically_relative(sandbox.path()).string() + " " + source.picture.string());
  return found;
}

TEST(Sources, PatternsMatchAsInAShell) {
  const Sandbox sandbox;
  for (const char* name : {"a.jpg", "a.txt", "b[1].jpg", "b1.jpg", ".c.jpg", "x/d.mp4", "x/y/e.jpg", "x/.git/f.jpg",
                           "old [2]/g.png", "runs/exp-2/a.jpg"}) {
    sandbox.write(name, "");
  }
  std::filesystem::create_directory_symlink("..", sandbox / "x/y/up");
  EXPECT_EQ(found_in(sandbox, {"*"}), (Words{"a.jpg a.jpg", "b1.jpg b1.jpg", "b[1].jpg b[1].jpg"}));
  EXPECT_EQ(found_in(sandbox, {"**/[ae].jpg"}), (Words{"a.jpg a.jpg", "x/y/e.jpg e.jpg"}));
  EXPECT_EQ(found_in(sandbox, {"x/**"}), (Words{"x/y/e.jpg e.jpg", "x/d.mp4 d.mp4"}));
  EXPECT_EQ(found_in(sandbox, {"?/*/*.jpg"}), Words{"x/y/e.jpg e.jpg"});
  EXPECT_EQ(found_in(sandbox, {"b[1].jpg"}), Words{"b[1].jpg b[1].jpg"});
  EXPECT_EQ(found_in(sandbox, {"old [2]/*.png"}), Words{"old [2]/g.png g.png"});
  EXPECT_EQ(found_in(sandbox, {"old*"}), Words{"old [2]/g.png g.png"});
  EXPECT_EQ(found_in(sandbox, {"runs/*/*.jpg"}), Words{"runs/exp-2/a.jpg a.jpg"});
  EXPECT_TRUE(fails_with([&] { found_in(sandbox, {"**/*.avi"}); }, ErrorKind::data, {"no image or video matches"}));
}

TEST(Sources, AVideoTakesNoNameFromAnImageOrAnotherVideo) {
  SKIP_WITHOUT_FFMPEG();
  const Sandbox sandbox;
  for (const char* name : {"in/a.MOV", "in/a.jpg", "in/b.mp4", "in/b_7.jpg", "in/c.avi", "in/c.mkv", "in/sub/c.m2ts"})
    sandbox.write(name, "");
  sandbox.write("in/index.ts", "export {};\n");
  EXPECT_EQ(found_in(sandbox, {"in"}),
            (Words{"in/a.jpg a.jpg", "in/b_7.jpg b_7.jpg", "in/a.MOV a-2.mp4", "in/b.mp4 b-2.mp4", "in/c.avi c.mp4",
                   "in/c.mkv c-2.mp4", "in/sub/c.m2ts sub/c.mp4"}));
  sandbox.write("in/list.txt", "a.MOV\r\n# a comment\r\nsub\\c.m2ts\r\na.jpg\r\n");
  EXPECT_EQ(found_in(sandbox, {"in/list.txt"}), (Words{"in/a.MOV a-2.mp4", "in/sub/c.m2ts c.mp4", "in/a.jpg a.jpg"}));

  data::write_image(sandbox / "photo.mp4", data::Image({8, 8}));
  EXPECT_EQ(found_in(sandbox, {"photo.mp4"}), Words{"photo.mp4 photo.mp4.jpg"});
}

TEST(Sources, AreNeverLive) {
  const auto refusal = [](const char* word, std::string_view piece) {
    return fails_with([&] { inference::find_sources(Words{word}, {"runs"}); }, ErrorKind::data, {word, piece});
  };
  for (const char* word : {"0", "12", "screen", "/dev/video9"}) EXPECT_TRUE(refusal(word, "no camera"));
  for (const char* word : {"rtsp://camera.invalid/1", "https://clips.invalid/a.mp4?b=*"})
    EXPECT_TRUE(refusal(word, "no URL"));
}

TEST(Sources, NeverShareAName) {
  const Sandbox sandbox;
  for (const char* name :
       {"in/a.jpg", "in/a.png", "in/a-2.jpg", "in/sub/a.jpg", "in/runs/exp2/a.jpg", "in/runs/expert/a.jpg", "a.jpg"}) {
    sandbox.write(name, "");
  }
  Words pictures;
  for (const inference::Source& source :
       inference::find_sources(Words{sandbox / "in/", sandbox / "a.jpg"}, {sandbox / "in/runs/exp"})) {
    pictures.push_back(source.picture);
    EXPECT_EQ(source.stem + source.path.extension().string(), source.picture);
  }
  EXPECT_EQ(pictures, (Words{"a-2.jpg", "a.jpg", "a-3.png", "runs/expert/a.jpg", "sub/a.jpg", "a-4.jpg"}));
}

}  // namespace
}  // namespace yolamp::testing
