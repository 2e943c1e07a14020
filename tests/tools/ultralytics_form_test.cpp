// The translation of Ultralytics' command lines and files into our options.
#include "tools/cli/ultralytics_form.h"

#include "tests/support/program.h"
#include "tools/cli/flags.h"

namespace yolamp::testing {
namespace {

class UltralyticsForm : public ::testing::Test, public TemporaryFolder {
 protected:
  static options::OptionValues typed(const Words& arguments) {
    tools::ultralytics::CommandLine line = tools::ultralytics::read_command_line(arguments).value();
    const std::array commands{tools::train_command(), tools::val_command(), tools::detect_command(),
                              tools::export_command()};
    tools::Invocation invocation =
        tools::parse_flags(*std::ranges::find(commands, line.command, &tools::Command::name), line.flags, true);
    tools::ultralytics::fill_from_command_line(invocation.values, std::move(line), invocation.assignments);
    return invocation.values;
  }
  static options::OptionValues training(const Words& words) {
    return typed(Words{"detect", "train", "model=yolo11n.yaml", "data=d.yaml"} + words);
  }
  static ::testing::AssertionResult is_refused(const Words& words, std::initializer_list<std::string_view> pieces) {
    return fails_with([&] { training(words); }, ErrorKind::usage, pieces);
  }
  std::string cfg(const std::string& text) const { return "cfg=" + write("args.yaml", text).string(); }
};

// "KEY=VALUE" for each of `keys`, as the command would read it.
std::string shown(const options::OptionValues& values, const Words& keys) {
  std::string text;
  for (const std::string& key : keys) text += fmt::format("{}{}={}", text.empty() ? "" : " ", key, values.text(key));
  return text;
}

TEST_F(UltralyticsForm, OurOwnLinesAreLeftAlone) {
  for (const Words& ours :
       {Words{"train"}, Words{"train", "--set", "lr0=0.1"}, Words{"detect", "--source", "a.jpg", "conf=1.jpg"},
        Words{"predict", "--json"}, Words{"download", "a=b.pt"}, Words{"trian", "--epochs", "1"}})
    EXPECT_FALSE(tools::ultralytics::read_command_line(ours)) << ours.front();
}

TEST_F(UltralyticsForm, TheModeMayBeAWordAKeyOrInTheFile) {
  const auto command = [](const Words& words) { return tools::ultralytics::read_command_line(words).value().command; };
  EXPECT_EQ(command({"detect", "val"}), "val");
  EXPECT_EQ(command({"task=detect", "mode=export"}), "export");
  EXPECT_EQ(command({"predict", "--json", "model=a.pt"}), "detect");
  EXPECT_EQ(command({"detect", "source=a.jpg"}), "detect");
  EXPECT_EQ(command({cfg("mode: val")}), "val");
  EXPECT_EQ(command({"detect", cfg("mode: train"), "source=a.jpg"}), "detect");
  EXPECT_EQ(command({"train", cfg("mode: val")}), "train");
  EXPECT_TRUE(is_refused({"mode=track"}, {"mode=track is not supported"}));
  EXPECT_TRUE(is_refused({"classify"}, {"task=classify is not supported"}));
}

TEST_F(UltralyticsForm, TheDefaultsAreTheirs) {
  EXPECT_EQ(shown(training({}), {"amp", "deterministic", "project", "name", "name_separator", "epochs", "imgsz"}),
            "amp=auto deterministic=true project=runs/detect name=train name_separator=- epochs=100 imgsz=640");
  const Words recipe{"fit_short_run", "freeze_statistics", "long_run_optimizer"};
  EXPECT_EQ(shown(training({}), recipe), "fit_short_run=true freeze_statistics=true long_run_optimizer=MuSGD");
  EXPECT_EQ(shown(training({"fit_short_run=False", "freeze_statistics=False", "long_run_optimizer=SGD"}), recipe),
            "fit_short_run= freeze_statistics= long_run_optimizer=SGD");
  EXPECT_EQ(shown(typed({"predict", "source=a.jpg"}), {"weights", "name", "rect", "iou_thres", "max_det"}),
            "weights=yolo26n.pt name=predict rect=true iou_thres=0.7 max_det=300");
  EXPECT_EQ(shown(typed({"val", "model=best"}), {"weights", "batch_size", "amp"}),
            "weights=best.pt batch_size=16 amp=off");
  EXPECT_EQ(shown(typed({"export", "model=a.pt"}), {"format", "project", "name"}), "format= project= name=");
}

TEST_F(UltralyticsForm, ATaskHasItsOwnDefaultModelAndFolder) {
  const Words keys{"weights", "project"};
  EXPECT_EQ(shown(typed({"obb", "predict", "source=a.jpg"}), keys), "weights=yolo26n-obb.pt project=runs/obb");
  EXPECT_EQ(shown(typed({"segment", "source=a.jpg"}), keys), "weights=yolo26n-seg.pt project=runs/segment");
  EXPECT_EQ(shown(typed({"val", "task=pose"}), keys), "weights=yolo26n-pose.pt project=runs/pose");
  EXPECT_EQ(shown(typed({cfg("task: pose\nmode: val\nproject: mine")}), keys), "weights=yolo26n-pose.pt project=mine");
  EXPECT_EQ(shown(typed({"segment", "export"}), keys), "weights=yolo26n-seg.pt project=");
  EXPECT_EQ(typed({"obb", "train", "resume"}).text("project"), "runs/obb");
}

TEST_F(UltralyticsForm, TheModelsTaskWinsOverTheStatedOne) {
  const auto project = [](const Words& words) { return typed(Words{"train", "data=d.yaml"} + words).text("project"); };
  EXPECT_EQ(project({"model=yolo11n-seg.yaml"}), "runs/segment");
  EXPECT_EQ(project({"model=yolo11n.pt", "imgsz=64", "--cfg", "yolov8n-obb"}), "runs/obb");
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(project({"segment", "model=yolo26n-pose.yaml"}), "runs/pose");
  EXPECT_TRUE(contains(::testing::internal::GetCapturedStderr(),
                       {"task=segment is ignored: the model's task is pose", "yolo26n-seg.pt"}));
}

TEST_F(UltralyticsForm, TheKeysOfATaskMeanSomethingOnlyToItsModels) {
  const Words gains{"angle=2", "pose=3", "kobj=4", "rle=5"};
  EXPECT_EQ(training(gains + Words{"model=yolo11n-obb.yaml"}).text("set"), "angle=2");
  EXPECT_EQ(training(gains + Words{"model=yolo11n-pose.yaml"}).text("set"), "kobj=4 pose=3 rle=5");
  EXPECT_EQ(training({cfg("mode: train\npose: 12.0\nkobj: 2"), "model=yolo11n-pose.yaml"}).text("set"), "kobj=2");
  const Words masks{"overlap_mask=False", "mask_ratio=2"};
  EXPECT_EQ(training(gains + masks + Words{"--cfg", "yolov5n"}).text("set"), "");
  EXPECT_TRUE(is_refused(masks + Words{"model=yolo11n-seg.yaml"}, {"give overlap_mask=True", "give mask_ratio=4"}));
  EXPECT_NO_THROW(training({"model=yolo11n-seg.yaml", "overlap_mask", "mask_ratio=4", "retina_masks"}));
  EXPECT_NO_THROW(typed(Words{"segment", "predict", "retina_masks"} + masks));
}

TEST_F(UltralyticsForm, PythonsSpellingsAreRead) {
  EXPECT_EQ(shown(training({"epochs=1e2", "batch=0.7", "device=[0,", "1]", "classes=(0,2)", "cache=True", "time=None",
                            "amp=false", "val=False", "cos_lr", "seed", "=", "3,", "name='007'", "freeze=[4]"}),
                  {"epochs", "batch_size", "device", "classes", "cache", "hours", "amp", "noval", "cos_lr", "seed",
                   "name", "freeze"}),
            "epochs=100 batch_size=0.7 device=0,1 classes=0 2 cache=ram hours= amp=off noval=true cos_lr=true seed=3 "
            "name=007 freeze=4 4");
  EXPECT_EQ(shown(training({"device=-1", "multi_scale=0.25", "imgsz=96,128", "time=1.5"}),
                  {"device", "multi_scale", "multi_scale_range", "imgsz", "hours"}),
            "device=idle multi_scale=true multi_scale_range=0.25 imgsz=96 128 hours=1.5");
  EXPECT_EQ(typed({"predict", "source=['a, b.jpg', 'c.mp4']"}).words("source"), (Words{"a, b.jpg", "c.mp4"}));
  EXPECT_EQ(typed({"predict", "source=[ab]*,1.jpg"}).words("source"), Words{"[ab]*,1.jpg"});
  EXPECT_EQ(typed({"export", "imgsz=[96,128]"}).words("imgsz"), (Words{"96", "128"}));
}

TEST_F(UltralyticsForm, MistakesAreNamed) {
  EXPECT_TRUE(is_refused({"epocs=3"}, {"epocs", "Did you mean 'epochs'?"}));
  EXPECT_TRUE(is_refused({"batch_size=3"}, {"Did you mean 'batch'?"}));
  EXPECT_TRUE(is_refused({cfg("mode: train\nimgsiz: 3")}, {"args.yaml:2: imgsiz", "Did you mean 'imgsz'?"}));
  EXPECT_TRUE(is_refused({"device=[0,-1]"}, {"only indices, or only -1"}));
  EXPECT_TRUE(is_refused({"epochs"}, {"epochs needs a value"}));
  EXPECT_TRUE(is_refused({"rect=maybe"}, {"rect must be True or False"}));
  EXPECT_TRUE(is_refused({"classes=[0,1"}, {"not closed"}));
  EXPECT_TRUE(fails_with([] { typed({"export", "format=torchscript"}); }, ErrorKind::usage, {"onnx, pt"}));
}

TEST_F(UltralyticsForm, AnUnsupportedKeyMayHaveOnlyItsDefault) {
  EXPECT_EQ(training({"save_json=False", "augment=False", "distill_model=None", "workspace=4"}).to_yaml(),
            training({}).to_yaml());
  EXPECT_TRUE(is_refused({"split=test", "show"}, {"split=test is not supported", "give split=val", "show=True"}));
  EXPECT_TRUE(is_refused({cfg("task: detect\nsplit: test")}, {"args.yaml:2: split=test is not supported"}));
  EXPECT_NO_THROW(training({cfg("task: detect\nsplit: test"), "split=val"}));
  EXPECT_NO_THROW(typed({"val", cfg("mode: train\ncls_remap: false")}));
}

TEST_F(UltralyticsForm, KeysForHardDataBecomeOurOptions) {
  EXPECT_EQ(shown(training({"tile=640", "tile_overlap=0.3", "best_by=f1", "freeze=[0,22.0,'23.cv2']"}),
                  {"tile", "tile_overlap", "best_by", "freeze"}),
            "tile=640 tile_overlap=0.3 best_by=f1 freeze=0 22.0 23.cv2");
  EXPECT_EQ(shown(typed({"val", "data=d.yaml", "imgsz=[96,128]", "tile=0"}), {"imgsz", "tile"}), "imgsz=96 128 tile=0");
  EXPECT_EQ(training({"bgr=0.1", "cls_pw=0.5", "copy_paste_mode=mixup", "cutmix=0.2", "scale=(0.5,", "2)"}).text("set"),
            "bgr=0.1 cls_pw=0.5 copy_paste_mode=mixup cutmix=0.2 scale=[0.5,2]");
  EXPECT_EQ(training({cfg("mode: train\nscale: [0.5, 2]")}).text("set"), "scale=[0.5,2]");
}

TEST_F(UltralyticsForm, TheirClassWeightsNeverSetYolov5sKeyOfThatName) {
  EXPECT_EQ(training({"cls_pw=0", "--cfg", "yolov5n"}).text("set"), "");
  EXPECT_TRUE(is_refused({"cls_pw=0.5", "--cfg", "yolov5n"}, {"cls_pw=0.5 is not supported", "--set cls_pw=0.5"}));
}

TEST_F(UltralyticsForm, FlagsWinOverKeysAndKeysOverTheFile) {
  const std::string file = cfg("mode: train\nepochs: 7\nbatch: 8\nseed: 1\nbox: 5\ncls: 2\ndfl: 1.5\nproject: null");
  const options::OptionValues values =
      training({"batch=4", file, "seed=2", "cls=3", "--seed", "3", "--set", "box=6", "patience=9"});
  EXPECT_EQ(shown(values, {"epochs", "batch_size", "seed", "patience", "project", "set"}),
            "epochs=7 batch_size=4 seed=3 patience=9 project=runs/detect set=box=5 cls=3 box=6");
  EXPECT_EQ(training({file, "--hyp", write("hyp.yaml", "box: 9").string()}).text("set"), "cls=2");
}

TEST_F(UltralyticsForm, AFileForConfigLeavesOurDefaultsInForce) {
  options::OptionValues values(tools::train_command().options);
  values.set("weights", {"mine.pt"}, "--weights");
  tools::ultralytics::fill_from_config(
      values, "train", Yaml::parse("mode: train\nmodel: yolo11n.yaml\nbatch: 8", "a", ErrorKind::usage));
  EXPECT_EQ(shown(values, {"weights", "cfg", "batch_size", "amp", "project", "no_end2end"}),
            "weights=mine.pt cfg= batch_size=8 amp=off project=runs/train no_end2end=");
}

TEST_F(UltralyticsForm, TheRunOfAnArgsYamlIsNotReplaced) {
  const std::string file =
      cfg("mode: train\nname: train\nexist_ok: true\nresume: /data/runs/detect/train/weights/last.pt\nsave_dir: "
          "/data/runs/detect/train");
  EXPECT_EQ(shown(training({file}), {"exist_ok", "resume"}), "exist_ok= resume=");
  EXPECT_TRUE(training({file, "exist_ok=True"}).flag("exist_ok"));
  EXPECT_EQ(shown(training({"save_dir=out/a/"}), {"project", "name", "exist_ok"}), "project=out name=a exist_ok=true");
}

TEST_F(UltralyticsForm, NmsAndEnd2endChooseTheHead) {
  const auto heads = [](const Words& words) {
    return shown(typed(Words{"export", "model=a.pt"} + words), {"no_end2end", "nms"});
  };
  for (const Words& words :
       {Words{}, Words{"nms=None"}, Words{"end2end=False"}, Words{cfg("mode: train\nnms: false\nend2end: false")}})
    EXPECT_EQ(heads(words), "no_end2end=true nms=");
  EXPECT_EQ(heads({"nms=False"}), "no_end2end= nms=");
  EXPECT_EQ(heads({"end2end=True"}), "no_end2end= nms=");
  EXPECT_EQ(heads({cfg("mode: train\nnms: false\nend2end: null")}), "no_end2end= nms=");
  EXPECT_EQ(heads({cfg("mode: train\nnms: null"), "end2end=True"}), "no_end2end= nms=");
  EXPECT_EQ(heads({"nms=True"}), "no_end2end=true nms=true");
}

TEST_F(UltralyticsForm, ModelPretrainedAndResumeAreReadTogether) {
  const auto start = [](const Words& words) {
    return shown(training(Words{"imgsz=64"} + words), {"cfg", "weights", "resume"});
  };
  EXPECT_EQ(start({"model=a.pt"}), "cfg= weights=a.pt resume=");
  EXPECT_EQ(start({"pretrained=a.pt"}), "cfg=yolo11n.yaml weights=a.pt resume=");
  EXPECT_EQ(start({"model=yolov8s.pt", "pretrained=False"}), "cfg=yolov8s.yaml weights= resume=");
  EXPECT_EQ(start({"model=yolov5n.yaml"}), "cfg=yolov5nu.yaml weights= resume=");
  EXPECT_EQ(start({"resume", "model=run/weights/last.pt"}), "cfg= weights= resume=run/weights/last.pt");
  EXPECT_EQ(start({"resume", "model=other.pt"}), "cfg= weights=other.pt resume=newest");
  EXPECT_EQ(start({cfg("mode: train\npretrained: a.pt"), "model=b.pt"}), "cfg= weights=b.pt resume=");
  EXPECT_EQ(start({"model=a.pt", "--cfg", "yolo11s"}), "cfg=yolo11s weights=a.pt resume=");
  EXPECT_EQ(start({"resume=auto"}), "cfg=yolo11n.yaml weights= resume=auto");
  const options::OptionValues newest = typed({"train", "resume"});
  EXPECT_EQ(shown(newest, {"resume", "project"}), "resume=newest project=runs/detect");
  EXPECT_FALSE(newest.is_set("name") || newest.is_set("amp"));
}

}  // namespace
}  // namespace yolamp::testing
