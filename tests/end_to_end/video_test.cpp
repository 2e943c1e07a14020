#include "tests/end_to_end/training.h"
#include "tests/support/videos.h"

namespace yolamp::testing {
namespace {

// clip.mov holds the nine training images, without loss.
class VideoSources : public Training {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_FFMPEG();
    train("a", {"--epochs", "1"});
    ffmpeg(*this, "-framerate 30 -i boxes/images/%03d.bmp -c:v png -movflags +faststart clip.mov");
  }

  // The weights have hardly been trained, so the tests take the best few boxes of any confidence.
  static Words detect() {
    return {"yolamp", "detect",    "--weights", folder("a") / "weights/last.safetensors", "--device", "cpu", "--conf",
            "0",      "--max-det", "3"};
  }
  static nlohmann::json entries_of(const Outcome& outcome) { return nlohmann::json::parse(outcome.out); }
  // Runs `command` as "$@" of a shell script.
  Outcome run_in(const std::string& script, const Words& command) const {
    return run(Words{"bash", "-c", script, "bash"} + command);
  }
};

TEST_F(VideoSources, FramesGiveWhatTheSameImagesGive) {
  const Outcome outcome = run(detect() + Words{"--source", "boxes/images", "clip.mov", "--vid-stride", "2", "--json",
                                               "--save-txt", "--save-crop", "--classes", "red"});
  ASSERT_TRUE(outcome.ended(0, {"9 images and 1 video"}));
  const nlohmann::json entries = entries_of(outcome);
  ASSERT_EQ(entries.size(), 9 + 4);
  for (int frame = 1; frame <= 4; ++frame) {
    nlohmann::json expected = entries[2 * frame - 1];
    EXPECT_FALSE(expected.contains("frame"));
    ASSERT_EQ(expected.at("detections").size(), 3);
    expected.update({{"image", "clip.mov"}, {"frame", frame}});
    EXPECT_EQ(entries[8 + frame], expected);
    const auto result = [&](const std::string& name) { return read("runs/detect/exp/" + name); };
    EXPECT_EQ(result(fmt::format("labels/clip_{}.txt", frame)), result(fmt::format("labels/{:03}.txt", 2 * frame - 1)));
    EXPECT_EQ(result(fmt::format("crops/red/clip_{}.jpg", frame)),
              result(fmt::format("crops/red/{:03}_0.jpg", 2 * frame - 1)));
    EXPECT_EQ(result(fmt::format("crops/red/clip_{}-3.jpg", frame)),
              result(fmt::format("crops/red/{:03}_2.jpg", 2 * frame - 1)));
  }
  EXPECT_EQ(ffprobe(*this, "runs/detect/exp/clip.mp4", "width,height,r_frame_rate,nb_read_frames"), "64,64,15/1,4");

  const Outcome none = run(detect() + Words{"--source", "clip.mov", "--vid-stride", "10", "--json"});
  EXPECT_TRUE(none.ended(0, {"fewer frames than --vid-stride 10"}));
  EXPECT_EQ(entries_of(none), nlohmann::json::array());
}

TEST_F(VideoSources, ADamagedOneGivesItsGoodFramesAndTheOthersAreDone) {
  const std::string odd = "-a b:%d 'c' $(d) [e]*.mov";
  write(odd, read("clip.mov"));
  write("cut.mov", read("clip.mov").substr(0, read("clip.mov").rfind("\x89PNG")));
  const Outcome outcome = run(detect() + Words{"--source", "cut.mov", "?a b*", "--classes", "red"});
  ASSERT_TRUE(outcome.ended(3, {"cut.mov: this video is damaged", "1 of 2 files"}));
  EXPECT_TRUE(
      contains(outcome.out, {"cut.mov frame 8: 3 red\ncut.mov: cannot be read in full\n" + odd + " frame 1: 3 red\n"}));
  EXPECT_EQ(ffprobe(*this, "runs/detect/exp/cut.mp4", "nb_read_frames"), "8");
  EXPECT_EQ(ffprobe(*this, "runs/detect/exp/-a b:%d 'c' $(d) [e]*.mp4", "nb_read_frames"), "9");
}

TEST_F(VideoSources, WithoutFfmpegAFolderStillGivesItsImages) {
  write("boxes/images/clip.mov", read("clip.mov"));
  const std::string script = R"sh(program=$(command -v "$1"); shift; PATH=/nowhere exec "$program" "$@")sh";
  const Outcome folder = run_in(script, detect() + Words{"--source", "boxes/images", "--json"});
  ASSERT_TRUE(folder.ended(0, {"left out", "apt install ffmpeg"}));
  EXPECT_EQ(entries_of(folder).size(), 9);
  EXPECT_TRUE(run_in(script, detect() + Words{"--source", "clip.mov"}).ended(3, {"clip.mov", "apt install ffmpeg"}));
}

TEST_F(VideoSources, AnFfmpegWithoutX264WritesMpeg4) {
  write("bin/ffmpeg",
        "#!/bin/bash\nPATH=${PATH#*:}\ncase $* in *libx264*) exit 1;; *-encoders) ffmpeg \"$@\" | grep -v x264;; "
        "*) exec ffmpeg \"$@\";; esac\n");
  ASSERT_TRUE(
      run_in(R"(chmod +x bin/ffmpeg; PATH=$PWD/bin:$PATH "$@")", detect() + Words{"--source", "clip.mov"}).ended(0));
  EXPECT_EQ(ffprobe(*this, "runs/detect/exp/clip.mp4", "codec_name,nb_read_frames"), "mpeg4,9");
}

TEST_F(VideoSources, AreNotReplacedAndAFailedWriteLeavesNoFile) {
  write("clip.mp4", read("clip.mov"));
  EXPECT_TRUE(run(detect() + Words{"--source", "clip.mp4", "--project", ".", "--name", ".", "--exist-ok"})
                  .ended(2, {"would replace"}));
  EXPECT_EQ(read("clip.mp4"), read("clip.mov"));

  // A limit of 2 KiB on files stands in for a full disk.
  EXPECT_TRUE(run_in(R"(ulimit -f 2; "$@")", detect() + Words{"--source", "clip.mov"})
                  .ended(6, {"clip.mp4: cannot write this video", "File too large"}));
  EXPECT_TRUE(std::filesystem::is_empty(path() / "runs/detect/exp"));
}

TEST_F(VideoSources, CtrlCLeavesAPlayableVideoAndWholeJson) {
  ffmpeg(*this, "-f lavfi -i color=s=16x16:d=400 -c:v mpeg4 long.avi");
  // As a terminal does, this signals the whole process group, and it does so once the first frames have been printed.
  const Outcome outcome = run_in(
      R"(set -m; "$@" & until grep -q '"frame":2,' .out || ! kill -0 $!; do sleep 0.01; done; kill -INT -- -$!; wait $!)",
      detect() + Words{"--source", "long.avi", "clip.mov", "--json"});
  ASSERT_TRUE(outcome.ended(75, {"Stopped by SIGINT"}));
  const nlohmann::json entries = entries_of(outcome);
  EXPECT_EQ(entries.back().at("image"), "long.avi");
  EXPECT_EQ(ffprobe(*this, "runs/detect/exp/long.mp4", "nb_read_frames"), entries.back().at("frame").dump());
}

}  // namespace
}  // namespace yolamp::testing
