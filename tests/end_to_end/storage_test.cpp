// Runs on a file system that fails.
#include <csignal>

#include "tests/end_to_end/training.h"
#include "tests/support/faults.h"

namespace yolamp::testing {
namespace {

class Storage : public Training {
 protected:
  // With YOLAMP_RETRY_SECONDS=0, an operation is still tried four times.
  Outcome under(const FileFault& fault, const Words& flags, const std::string& seconds = "0") const {
    Outcome outcome =
        run(fault.words() + Words{"train", "--name", "a"} + tiny_run() + flags, {{"YOLAMP_RETRY_SECONDS", seconds}});
    EXPECT_GT(strikes_in(outcome.err), 0) << fault.calls << " " << fault.path;
    return outcome;
  }
};

TEST_F(Storage, APassingErrorOnAnyFileChangesNothing) {
  train("start");
  const Words flags{"--weights", folder("start") / "weights/last.safetensors", "--skip-bad", "--exist-ok"};
  train("whole", flags);
  for (const char* path : {"003.bmp", "003.txt", "data.yaml", "tiny.yaml", "start/weights", "boxes/images"}) {
    for (const char* calls : {"stat", "open list", "read"}) {
      SCOPED_TRACE(fmt::format("{} {}", calls, path));
      ASSERT_TRUE(under({.calls = calls, .path = path, .count = 3, .error = ESTALE}, flags).ended(0));
      expect_same_bits("a", "whole");
    }
  }
  EXPECT_TRUE(under({.calls = "read", .path = ".bmp", .after = 40, .count = 7, .error = EIO}, flags, "")
                  .ended(0, {"Input/output error. Retrying for up to 60 s"}));
  expect_same_bits("a", "whole");
}

TEST_F(Storage, APassingErrorInACocoFileIsNoSyntaxError) {
  write("boxes/coco.json", R"({"categories": [{"id": 1, "name": "red"}],
    "images": [{"id": 1, "file_name": "images/000.bmp"}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [5, 5, 20, 20]}]})");
  write("boxes/data.yaml", "train: coco.json\nval: coco.json\n");
  EXPECT_TRUE(under({.calls = "read", .path = "coco.json", .count = 2, .error = EIO}, {}).ended(0));
  EXPECT_TRUE(under({.calls = "read", .path = "coco.json", .count = 1, .cut = "all"}, {}).ended(0));
}

TEST_F(Storage, ALastingErrorIsNeitherABadImageNorAMissingLabel) {
  for (const FileFault& fault : {FileFault{.calls = "read", .path = "003.bmp", .error = EIO},
                                 FileFault{.calls = "stat", .path = "003.txt", .error = ESTALE},
                                 FileFault{.calls = "list", .path = "images", .error = EIO}}) {
    EXPECT_TRUE(under(fault, {"--skip-bad"}).ended(3, {fault.path + ": cannot read", "YOLAMP_RETRY_SECONDS"}));
    EXPECT_FALSE(has("runs"));
  }
}

TEST_F(Storage, ALastingErrorInMidEpochSavesEveryBatchBeforeIt) {
  const Words flags{"--batch-size", "1", "--set", "mosaic=0", "--noplots", "--workers", "0", "--resume", "auto"};
  train("whole", flags);
  // The last images to be opened are one for each batch, and then those of validation.
  const int opened = strikes_in(under({.calls = "open", .path = ".bmp"}, flags + Words{"--name", "counted"}).err);
  constexpr int kValidated = 9;
  const FileFault in_last_epoch{.calls = "open", .path = ".bmp", .after = opened - kValidated - 4, .error = EIO};
  ASSERT_TRUE(under(in_last_epoch, flags).ended(3, {"The last good state, from before epoch 1, batch 5"}));
  EXPECT_TRUE(contains(train("a", flags), {"Resuming at epoch 1, batch 5"}));
  expect_same_bits("a", "whole");
}

TEST_F(Storage, ACheckpointThatCannotBeReachedIsNeitherAbsentNorDamaged) {
  train("a");
  const std::string checkpoint = read(folder("a") / "checkpoint.safetensors");
  for (const int error : {EIO, EACCES}) {
    for (const char* calls : {"stat", "open", "read"}) {
      const FileFault fault{.calls = calls, .path = "checkpoint.safetensors", .error = error};
      EXPECT_TRUE(under(fault, {"--resume", "auto", "--epochs", "3"}).ended(3, {"checkpoint.safetensors: cannot"}));
      ASSERT_EQ(read(folder("a") / "checkpoint.safetensors"), checkpoint);
    }
  }
  EXPECT_TRUE(under({.path = "checkpoint.safetensors", .count = 3, .error = EIO}, {"--resume", "auto", "--epochs", "3"})
                  .ended(0, {"Resuming at epoch 2"}));
}

TEST_F(Storage, EachRankScansItsOwnShareOfTheFiles) {
  // The bad label ends the job when the scan is over. Each rank reads that file again, for the message.
  write("boxes/labels/004.txt", "7 0.5 0.5 0.1 0.1\n");
  const FileFault opened{.calls = "open", .path = "/00"};
  const Outcome outcome = run(under_rank_variables(3, 2, opened.words()) + Words{"train"} + tiny_run());
  EXPECT_TRUE(outcome.ended(3, {"004.txt:1: class 7"}));
  for (const int image : {0, 1, 2, 3, 5, 6, 7, 8}) {
    for (const std::string_view extension : {"bmp", "txt"}) {
      const bool tells_the_format = image == 0 && extension == "txt";  // YOLO's labels from DOTA's
      EXPECT_EQ(static_cast<bool>(contains(outcome.err, {fmt::format("/00{}.{}\n", image, extension)})),
                image % 3 == 2 || tells_the_format)
          << image;
    }
  }
}

TEST_F(Storage, RanksWithDifferentCopiesOfTheDataAreRefused) {
  write_boxes("other", 9);
  write("other/labels/004.txt", "0 0.5 0.5 0.1 0.1\n");
  const Words other_copy{"sh", "-c", R"(exec "$@" --data other/data.yaml)", "sh"};
  EXPECT_TRUE(run(under_rank_variables(2, 1, other_copy) + Words{"train"} + tiny_run())
                  .ended(3, {"rank 1 finds other images"}));
}

TEST_F(Storage, RanksMayDifferInTheirCaches) {
  const Words cached{"sh", "-c", R"(exec "$@" --cache ram)", "sh"};
  EXPECT_TRUE(run(under_rank_variables(2, 0, cached) + Words{"train"} + tiny_run()).ended(0, {"Cached 9 training"}));
}

TEST_F(Storage, AStopDuringAnOutageIsAStop) {
  const FileFault outage{.calls = "read", .path = ".bmp", .after = 60, .error = EIO, .signal = SIGUSR1};
  EXPECT_TRUE(under(outage, {"--workers", "0"}).ended(75, {"Stopped by SIGUSR1", "Input/output error", "last good"}));
}

}  // namespace
}  // namespace yolamp::testing
