// These tests use no network. tests/interop/test_download.py runs the command against a server on loopback.
#include <cstdlib>

#include "models/graph/architecture.h"
#include "tests/support/support.h"
#include "tools/download/cached_weights.h"
#include "tools/download/http.h"

namespace yolamp::testing {
namespace {

class DownloadSources : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(unsetenv("YOLAMP_WEIGHTS_URL"), 0); }
};

TEST_F(DownloadSources, AreThePublishersReleases) {
  const models::PublishedWeights anchor_based = tools::download_source("yolov5n.pt");
  EXPECT_EQ(anchor_based.url, "https://github.com/ultralytics/yolov5/releases/download/v7.0/yolov5n.pt");
  EXPECT_EQ(anchor_based.licence, "GPL-3.0");
  const models::PublishedWeights anchor_free = tools::download_source("yolov5nu.pt");
  EXPECT_EQ(anchor_free.url, "https://github.com/ultralytics/assets/releases/download/v8.4.0/yolov5nu.pt");
  EXPECT_EQ(anchor_free.licence, "AGPL-3.0");
}

TEST_F(DownloadSources, CoverEveryBuiltInModel) {
  const std::vector<ConfigText> architectures = models::builtin_architectures();
  ASSERT_GT(architectures.size(), 30U);
  for (const ConfigText& architecture : architectures)
    EXPECT_NE(models::find_published(architecture.name + ".pt"), nullptr) << architecture.name;
}

TEST_F(DownloadSources, LeaveOutModelsThatCannotBeLoaded) {
  for (const char* name : {"yolov9e.pt", "yolo12n.pt", "yolo11n-cls.pt", "yolo26n-sem.pt", "rtdetr-l.pt"})
    EXPECT_TRUE(fails_with([&] { tools::download_source(name); }, ErrorKind::usage, {name, "download --list"}));
  for (const char* name : {"yolov11n.pt", "yolo11n"})
    EXPECT_TRUE(fails_with([&] { tools::download_source(name); }, ErrorKind::usage, {"Did you mean 'yolo11n.pt'?"}));
}

TEST(Urls, ArePrintedWithoutCredentials) {
  EXPECT_EQ(tools::without_credentials("https://me:p@ss@host/a@b/x.pt"), "https://host/a@b/x.pt");
  EXPECT_EQ(tools::without_credentials("me:secret@host/x.pt"), "host/x.pt");
  EXPECT_EQ(tools::without_credentials("https://host/a@b/x.pt"), "https://host/a@b/x.pt");
}

}  // namespace
}  // namespace yolamp::testing
