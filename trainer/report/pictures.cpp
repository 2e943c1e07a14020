#include <algorithm>

#include "data/images/draw.h"
#include "data/images/store.h"
#include "trainer/report/html.h"
#include "trainer/report/quoting.h"
#include "trainer/report/sections.h"
#include "trainer/report/svg_figure.h"

// Boxes and names are drawn over the pixels as SVG, so that the pixels are encoded only once, and names show in any
// script.
namespace yolamp::report {
namespace {

constexpr int kThumbnailSide = 400;
constexpr float kViewSide = 300;  // the long side in SVG's units, to which the text is sized

std::string url_of(data::Image image) {
  return "data:image/jpeg;base64," + base64(data::thumbnail(std::move(image), kThumbnailSide));
}

// The objects of one image.
class Overlay {
 public:
  Overlay(int width, int height, std::span<const std::string> names)
      : scale_(kViewSide / std::max(width, height)), width_(width * scale_), height_(height * scale_), names_(names) {}

  // `figure` is in the image's pixels.
  void add(const data::Figure& figure, std::string_view suffix = {}, bool dashed = false) {
    if (++count_ > kMostBoxes) return;
    const int class_id = figure.class_id;
    const std::string_view colour = html::colour(class_id);
    const SvgShape shape = svg_frame(figure, scale_);
    boxes_ +=
        fmt::format("<{0} class='box' {1} stroke='{2}'{3}><title>{4}{5}</title></{0}>", shape.element, shape.attributes,
                    colour, dashed ? " stroke-dasharray='4 3'" : "", html_text(names_[class_id], 60), suffix);
    const std::string contents = svg_contents(figure, scale_, colour);
    if (contents_.size() + contents.size() <= kMostContentBytes) contents_ += contents;
    label(figure.top_corner().x * scale_, figure.top_corner().y * scale_, colour,
          html_text(names_[class_id], 20) + std::string(suffix));
  }

  std::string image(std::string_view id, std::string_view url) const {
    return fmt::format("<image id='{}' width='{:.1f}' height='{:.1f}' preserveAspectRatio='none' href='{}'/>", id,
                       width_, height_, url);
  }

  std::string over(std::string_view pixels) const {
    return fmt::format("<svg class='picture' viewBox='0 0 {:.1f} {:.1f}'>{}{}{}{}</svg>", width_, height_, pixels,
                       contents_, boxes_, labels_);
  }

  int count() const { return count_; }

 private:
  static constexpr int kMostBoxes = 300;
  static constexpr size_t kMostLabels = 12;
  static constexpr size_t kMostContentBytes = 60'000;  // of masks and keypoints; beyond it, only boxes are drawn

  // Puts a name above its box's corner, within the picture. A name that would hide another, or too much, shows only on
  // hovering.
  void label(float x, float y, std::string_view colour, const std::string& text) {
    constexpr float kLetterWidth = 7;
    constexpr float kLineHeight = 13;
    const float length = kLetterWidth * text.size();
    const float left = std::max(0.F, std::min(x, width_ - length));
    const float top = std::max(0.F, y - kLineHeight);
    const Box place{left, top, left + length, top + kLineHeight};
    if (labelled_.size() == kMostLabels ||
        std::ranges::any_of(labelled_, [&](const Box& other) { return intersection(place, other) > 0; }))
      return;
    labelled_.push_back(place);
    labels_ += fmt::format("<text x='{:.1f}' y='{:.1f}' stroke='{}'>{}</text>", left + 2, top + 10, colour, text);
  }

  float scale_, width_, height_;
  std::span<const std::string> names_;
  int count_ = 0;
  std::vector<Box> labelled_;
  std::string contents_, boxes_, labels_;
};

std::string example_card(const tasks::Task& task, const run::RunState& state, const data::LabelledImage& image,
                         const ExamplePicture& picture) {
  Overlay truth(image.width, image.height, state.identity.names);
  Overlay predicted = truth;
  for (size_t i = 0; i < image.annotations.size(); ++i) {
    const bool crowd = image.annotations[i].crowd;
    truth.add(task.label_figure(image, i), crowd ? " (crowd)" : "", crowd);
  }
  for (const auto& [index, detection] : state.best_details.examples) {
    if (index == picture.image)
      predicted.add(task.figure(detection, {image.width, image.height}), fmt::format(" {:.2f}", detection.confidence));
  }
  const std::string id = fmt::format("image{}", picture.image);
  return html::card(
      html_text(image.path.filename().string(), 80),
      fmt::format("<div class='pair'><div>{}{}</div><div>{}{}</div></div>", truth.over(truth.image(id, picture.url)),
                  html::note(fmt::format("Truth: {}", truth.count())),
                  predicted.over(fmt::format("<use href='#{}'/>", id)),
                  html::note(fmt::format("Predicted: {}", predicted.count()))),
      html::Width::half);
}

}  // namespace

std::vector<ExamplePicture> example_pictures(const data::Split& split, const InputSpec& input) {
  std::vector<ExamplePicture> pictures;
  for (const int index : evaluation::example_images(split.size())) {
    try {
      pictures.push_back({index, url_of(data::load_image(split[index], kThumbnailSide, input))});
    } catch (const Error& error) {
      // An unreadable image is skipped here, since validation will report it.
      if (error.kind() != ErrorKind::data) throw;
    }
  }
  return pictures;
}

std::string predictions_section(const tasks::Task& task, const run::RunState& state, const data::Split& split,
                                std::span<const ExamplePicture> pictures) {
  if (state.best_details.curves.empty()) return "";
  std::string cards;
  for (const ExamplePicture& picture : pictures) cards += example_card(task, state, split[picture.image], picture);
  return html::section(
      "Predictions beside the truth",
      fmt::format("Validation images at epoch {}, from confidence {:.3g}. Hover over a box's edge for its name.",
                  state.best_epoch, state.best_details.confidence),
      cards);
}

std::string batch_section(const tasks::Task& task, const data::Batch& batch, std::span<const std::string> names) {
  constexpr int kMostImages = 8;
  const int width = batch.shape.w;
  const int height = batch.shape.h;
  std::string pictures;
  for (int i = 0; i < std::min(batch.shape.n, kMostImages); ++i) {
    Overlay overlay(width, height, names);
    for (const data::Figure& figure : task.target_figures(batch, i, {width, height})) overlay.add(figure);
    pictures += overlay.over(overlay.image(fmt::format("batch{}", i), url_of(data::picture_in(batch, i))));
  }
  return html::section("What the model is shown", "If a box is not on its object here, the labels are wrong.",
                       html::card("From the first batch, after augmentation",
                                  "<div class='pictures'>" + pictures + "</div>", html::Width::whole));
}

}  // namespace yolamp::report
