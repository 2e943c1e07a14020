#include "common/log.h"
#include "tests/fuzz/target.h"
#include "tests/models/weights/bytes.h"

namespace yolamp::testing {
namespace {

void expect_to_survive_mutation(const fuzz::Target& target, int rounds) {
  int accepted = 0;
  int refused = 0;
  for (const std::string& seed : target.seeds()) {
    ASSERT_NO_THROW(target.parse(seed)) << ::testing::PrintToString(seed);
    for (int round = 0; round < rounds; ++round) {
      const std::string mutant = mutated(seed, round);
      ASSERT_NO_THROW(++(fuzz::accepts(target, mutant) ? accepted : refused)) << ::testing::PrintToString(mutant);
    }
  }
  // The mutations test little unless both outcomes occur.
  EXPECT_GT(accepted, 0);
  EXPECT_GT(refused, 0);
}

TEST(Fuzz, Labels) { expect_to_survive_mutation(fuzz::labels(), 3000); }
TEST(Fuzz, Coco) { expect_to_survive_mutation(fuzz::coco(), 1000); }
TEST(Fuzz, Cvat) { expect_to_survive_mutation(fuzz::cvat(), 1000); }
TEST(Fuzz, DatasetZip) { expect_to_survive_mutation(fuzz::dataset_zip(), 1000); }
TEST(Fuzz, Dota) { expect_to_survive_mutation(fuzz::dota(), 1000); }
TEST(Fuzz, LabelMe) { expect_to_survive_mutation(fuzz::labelme(), 1000); }
TEST(Fuzz, LabelStudio) { expect_to_survive_mutation(fuzz::label_studio(), 1000); }
TEST(Fuzz, Ndjson) { expect_to_survive_mutation(fuzz::ndjson(), 1000); }
TEST(Fuzz, Voc) { expect_to_survive_mutation(fuzz::voc(), 1000); }
TEST(Fuzz, Pickle) { expect_to_survive_mutation(fuzz::pickle_document(), 2000); }
TEST(Fuzz, Safetensors) { expect_to_survive_mutation(fuzz::safetensors(), 1000); }
TEST(Fuzz, ImageHeader) { expect_to_survive_mutation(fuzz::image_header(), 3000); }

TEST(Fuzz, Checkpoint) {
  log::set_quiet(true);
  expect_to_survive_mutation(fuzz::checkpoint(), 200);
  log::set_quiet(false);
}

TEST(Fuzz, AbsurdNestingInASafetensorsHeaderIsRefused) {
  const auto parse = fuzz::safetensors().parse;
  const std::string brackets(100'000, '[');
  EXPECT_TRUE(fails_with([&] { parse("{\"a\":" + brackets + "\n"); }, ErrorKind::data, {"nested over 16 deep"}));
  EXPECT_NO_THROW(parse(R"({"__metadata__":{"a":"\")" + brackets + "\"}}\n"));
}

}  // namespace
}  // namespace yolamp::testing
