#include "common/yaml.h"

#include "common/configs.h"
#include "tests/support/support.h"

namespace yolamp::testing {
namespace {

Yaml parse(std::string_view text) { return Yaml::parse(text, "x.yaml", ErrorKind::data); }

::testing::AssertionResult is_refused(std::string_view text, std::initializer_list<std::string_view> pieces) {
  return fails_with([&] { parse(text); }, ErrorKind::data, pieces);
}

TEST(Yaml, KeepsScalarsAsTypedUntilAsked) {
  const Yaml yaml = parse("names: [no, 007, null, ~]\nrate: 1e-2\nempty:\nnullable: 1\n");
  const std::vector<Yaml>& names = yaml.at("names").items();
  EXPECT_EQ(names.at(0).text(), "no");
  EXPECT_FALSE(names.at(0).boolean());
  EXPECT_EQ(names.at(1).text(), "007");
  EXPECT_EQ(names.at(1).integer(), 7);
  EXPECT_EQ(names.at(2).text(), "null");
  EXPECT_EQ(names.at(3).text(), "~");
  EXPECT_EQ(yaml.at("rate").number(), 0.01);
  EXPECT_EQ(yaml.find("empty"), nullptr);
  EXPECT_EQ(yaml.at("empty").where(), "x.yaml:3");
  EXPECT_EQ(yaml.keys().at(1).text(), "rate");
  EXPECT_TRUE(parse("# nothing\n").is_null());
}

TEST(Yaml, NoBreakSpacesFromAWebPageAreSpaces) {
  const Yaml yaml = Yaml::parse("names:\n\u00A0\u00A0-\u00A0x\u00A0y\nnc:\u00A01\n", "a.yaml", ErrorKind::data);
  EXPECT_EQ(yaml.at("names").items().at(0).text(), "x\u00A0y");
  EXPECT_EQ(yaml.at("nc").integer(), 1);
}

TEST(Yaml, AWrongTypeGivesTheLineAndWhatWasFound) {
  const Yaml yaml = parse("a: 1.5\nb: nan\nc: [1]\nd: 1e10\n");
  EXPECT_TRUE(fails_with([&] { yaml.at("a").integer(); }, ErrorKind::data, {"x.yaml:1: ", "whole number", "'1.5'"}));
  EXPECT_TRUE(fails_with([&] { yaml.at("b").number(); }, ErrorKind::data, {"x.yaml:2: "}));
  EXPECT_TRUE(fails_with([&] { yaml.at("c").text(); }, ErrorKind::data, {"x.yaml:3: ", "a list"}));
  EXPECT_TRUE(fails_with([&] { yaml.at("d").integer(); }, ErrorKind::data, {"x.yaml:4: "}));
  EXPECT_TRUE(fails_with([&] { yaml.at("a").boolean(); }, ErrorKind::data, {"true or false"}));
  EXPECT_TRUE(fails_with([&] { yaml.items(); }, ErrorKind::data, {"a map"}));
}

TEST(Yaml, SuggestsTheKeyThatWasMeant) {
  const Yaml yaml = parse("nc: 1\ntrian: x\n");
  const std::vector<std::string> known{"nc", "train"};
  EXPECT_TRUE(fails_with([&] { yaml.at("train"); }, ErrorKind::data, {"x.yaml:2: ", "Did you mean 'train'?"}));
  EXPECT_TRUE(fails_with([&] { yaml.allow_only(known); }, ErrorKind::data, {"x.yaml:2: ", "Did you mean 'train'?"}));
  EXPECT_TRUE(fails_with([&] { parse("zzz: 1").allow_only(known); }, ErrorKind::data, {"The keys are: nc, train."}));
}

TEST(Yaml, ExpandsAliasesWithinBounds) {
  EXPECT_EQ(parse("a: &x [1, 2]\nb: *x\n").at("b").items().at(1).integer(), 2);
  EXPECT_TRUE(is_refused("a: &x [*x]", {"holds it"}));
  std::string bomb = "k0: &k0 x\n";
  for (int i = 1; i < 40; ++i) bomb += fmt::format("k{0}: &k{0} [*k{1}, *k{1}]\n", i, i - 1);
  EXPECT_TRUE(is_refused(bomb, {"aliases expand"}));
}

TEST(Yaml, RefusesWhatIsBrokenOrAmbiguous) {
  EXPECT_TRUE(is_refused("a: 1\nb: 2\na: 3\n", {"x.yaml:3: ", "'a' appears twice"}));
  EXPECT_TRUE(is_refused("a: 1\nb: c: d\n", {"x.yaml:2: ", "not valid YAML"}));
  EXPECT_TRUE(is_refused(std::string(100, '[') + std::string(100, ']'), {"nested more than 64"}));
}

TEST(Yaml, ASecondDocumentIsNotSilentlyDropped) {
  EXPECT_TRUE(is_refused("a: 1\n---\nb: 2\n", {"x.yaml:3: ", "second document"}));
  EXPECT_EQ(parse("---\na: 1\n---\n").at("a").integer(), 1);
}

TEST(Yaml, QuotedTextReadsBackUnchanged) {
  for (const char* text : {"", "null", "a: b # c", "\"\\", "line\nbreak\t\x01\x7F", " é😀 "}) {
    const Yaml yaml = parse("key: " + yaml_quote(text));
    ASSERT_TRUE(yaml.at("key").is_scalar());
    EXPECT_EQ(yaml.at("key").text(), text);
  }
}

TEST(Configs, AFileWinsOverTheBuiltInOfItsName) {
  const TemporaryFolder folder;
  const std::string path = (folder / "hyp.scratch-low.yaml").string();
  EXPECT_EQ(parse(find_config("hyps", path).text).at("lr0").number(), 0.01);
  EXPECT_EQ(find_config("hyps", "hyp.scratch-low").name, "hyp.scratch-low");
  folder.write(path, "lr0: 5\r\n");
  EXPECT_EQ(find_config("hyps", path).text, "lr0: 5\n");
  EXPECT_EQ(Yaml::load(path, ErrorKind::usage).at("lr0").where(), path + ":1");
}

TEST(Configs, AnUnknownNameListsTheBuiltIns) {
  EXPECT_TRUE(fails_with([] { find_config("hyps", "hyp.scrach-low"); }, ErrorKind::usage,
                         {"Did you mean 'hyp.scratch-low'?", "hyp.scratch-high"}));
  EXPECT_TRUE(builtin_configs("absent").empty());
}

}  // namespace
}  // namespace yolamp::testing
