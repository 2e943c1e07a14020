#include "trainer/inference/pipeline.h"

#include <deque>
#include <future>

#include "common/log.h"
#include "common/progress.h"
#include "common/stop.h"
#include "data/images/decode.h"
#include "data/images/sheet.h"
#include "data/readers/channel_checks.h"
#include "data/video/video_reader.h"
#include "data/video/video_writer.h"
#include "trainer/step/input.h"

namespace yolamp::inference {
namespace {

// An image or a frame on its way through the pipeline.
struct Loaded {
  const Source* source = nullptr;
  ImageResult result;
  data::Samples samples;
  bool is_blank = false;  // the pixel limits have left nothing of it
  data::Image image;      // only its size, unless the pixels are kept
  data::Letterbox input;  // with tiles, its frame is the sheet that they are cut from
};

class Pipeline {
 public:
  Pipeline(std::span<const Source> sources, const Detector& detector, const ResultFolder& folder,
           const DetectOptions& options, const Report& report)
      : sources_(sources), detector_(detector), folder_(folder), options_(options), report_(report) {}

  void run() {
    Progress progress("detecting", std::ssize(sources_));
    for (size_t index = 0; index < sources_.size() && !stops(); ++index) {
      const Source& source = sources_[index];
      try {
        source.is_video ? add_video(source) : add_image(index);
      } catch (const Unreadable& error) {
        log::warn("{}", error.what());
        waiting_.push_back({.source = &source, .result = {.error = error.what()}});
      }
      if (source.is_video) end_video();
      progress.update(static_cast<int64_t>(index));
    }
    drain();
    diagnostics_.log_warnings();
    if (stopped_) fail(ErrorKind::stopped, "Stopped by {}. The results so far are kept.", stop::cause());
  }

 private:
  // A fault of one source, after which the others are still processed.
  struct Unreadable : Error {
    explicit Unreadable(const Error& error) : Error(error) {}
  };

  // The predictor throws data errors too, and those end the run.
  template <class Read>
  static auto reading(Read read) {
    try {
      return read();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::data) throw;
      throw Unreadable(error);
    }
  }

  bool stops() { return stopped_ = stop::requested(); }
  std::launch policy() const { return options_.workers > 0 ? std::launch::async : std::launch::deferred; }

  Loaded prepare(const Source& source, int64_t frame, data::Image image, data::Samples samples = {}) const {
    Loaded loaded{.source = &source, .result = {.frame = frame, .size = image.size}, .samples = samples};
    loaded.is_blank = !options_.input.ranges.empty() && data::is_blank(image);
    loaded.image.size = image.size;
    if (options_.input.is_tiled()) {
      loaded.input.frame = data::Sheet(loaded.image.size, options_.input).draw(image);
      if (options_.keep_pixels) loaded.image = std::move(image);
    } else {
      if (options_.keep_pixels) loaded.image = image;
      loaded.input =
          data::letterbox(std::move(image), data::size_of(options_.input), options_.stride, options_.resizing);
    }
    return loaded;
  }

  void add_image(size_t index) {
    for (size_t ahead = index + reads_.size();
         std::ssize(reads_) <= options_.workers && ahead < sources_.size() && !sources_[ahead].is_video; ++ahead) {
      reads_.push_back(std::async(policy(), [this, ahead] {
        auto [image, samples] = data::read_image_and_samples(sources_[ahead].path, options_.input);
        return prepare(sources_[ahead], 0, std::move(image), samples);
      }));
    }
    std::future<Loaded> read = std::move(reads_.front());
    reads_.pop_front();
    Loaded loaded = reading([&] { return read.get(); });
    const std::filesystem::path& path = sources_[index].path;
    data::warn_of_unread_channels("--source", path, loaded.samples, options_.input.channels, diagnostics_);
    data::warn_of_other_depth("--source", path, loaded.samples, options_.input.ranges, diagnostics_);
    if (loaded.is_blank) data::warn_of_blank_image("--source", path, options_.input.ranges, diagnostics_);
    add(std::move(loaded));
  }

  void add_video(const Source& source) {
    drain();
    data::VideoReader reader = reading([&] { return data::VideoReader(source.path, options_.video_stride); });
    const auto start_reading = [&](int64_t number) {
      return std::async(policy(), [&, number]() -> std::optional<Loaded> {
        std::optional<data::Image> image = reader.next();
        if (!image) return std::nullopt;
        return prepare(source, number, data::as_input(std::move(*image), options_.input, source.path));
      });
    };
    Progress progress(source.path.filename().string(), std::max<int64_t>(reader.expected_frames(), 1));
    std::future<std::optional<Loaded>> read = start_reading(1);
    for (int64_t number = 1; !stops(); ++number) {
      std::optional<Loaded> loaded = reading([&] { return read.get(); });
      if (!loaded) {
        if (number == 1)
          log::warn("{} has fewer frames than --vid-stride {}.", source.path.string(), options_.video_stride);
        return;
      }
      read = start_reading(number + 1);
      if (number == 1 && folder_.saves_pictures())
        video_.emplace(folder_.prepare_picture(source), loaded->image.size, reader.playback(loaded->image.size));
      add(std::move(*loaded));
      progress.update(number);
    }
  }

  void end_video() {
    drain();
    if (video_) video_->finish();
    video_.reset();
  }

  // Tiles are cut only as they enter a batch, so a huge image takes no more memory than its sheet.
  void add(Loaded loaded) {
    const data::Size size = loaded.image.size;
    const data::Letterbox input = std::move(loaded.input);
    waiting_.push_back(std::move(loaded));
    if (!options_.input.is_tiled()) {
      add_window(input, size);
      return;
    }
    for (const data::Window& window : data::Sheet(size, options_.input).cover()) {
      if (stops()) return;
      add_window(data::cut_window(input.frame, window, options_.input), size);
    }
  }

  void add_window(const data::Letterbox& input, data::Size image) {
    if (!placed_.empty() && input.frame.size != frame_) run_batch();
    frame_ = input.frame.size;
    pixels_.insert(pixels_.end(), input.frame.pixels.begin(), input.frame.pixels.end());
    placed_.push_back({input.placement, image});
    if (std::ssize(placed_) == options_.batch_size) run_batch();
  }

  void run_batch() {
    std::vector<std::vector<Detection>> detections;
    if (!placed_.empty()) {
      const InputSpec input = options_.input.resized(frame_.height, frame_.width);
      detections = detector_.predict({step::batch_shape(input, static_cast<int>(placed_.size())), pixels_}, placed_);
    }
    pass_on_errors();
    for (size_t slot = 0; slot < placed_.size(); ++slot) {
      windows_.push_back({placed_[slot].placement, std::move(detections[slot])});
      if (placed_[slot].placement.is_tile) continue;  // an image's last window is the whole of it
      waiting_.front().result.detections = detector_.merge(std::exchange(windows_, {}));
      pass_on_first();
      pass_on_errors();
    }
    pixels_.clear();
    placed_.clear();
  }

  void pass_on_errors() {
    while (!waiting_.empty() && !waiting_.front().result.error.empty()) pass_on_first();
  }

  void pass_on_first() {
    writes_.push_back(std::async(policy(), [this, done = std::move(waiting_.front())]() mutable {
      if (done.result.error.empty()) folder_.save(*done.source, done.result.frame, done.image, done.result.detections);
      return std::move(done);
    }));
    waiting_.pop_front();
    finish_writes(options_.workers);
  }

  // Frames are drawn on any thread, and reach the video here, in their order.
  void finish_writes(int left) {
    for (; std::ssize(writes_) > left; writes_.pop_front()) {
      const Loaded done = writes_.front().get();
      if (video_ && done.result.frame > 0) video_->write(done.image);
      report_(*done.source, done.result);
    }
  }

  void drain() {
    run_batch();
    finish_writes(0);
  }

  std::span<const Source> sources_;
  const Detector& detector_;
  const ResultFolder& folder_;
  const DetectOptions& options_;
  const Report& report_;
  data::Diagnostics diagnostics_;
  bool stopped_ = false;
  std::optional<data::VideoWriter> video_;
  // The next batch. `waiting_` also holds the errors that came between its images, which keeps the reports in order.
  data::Size frame_;
  std::vector<uint8_t> pixels_;
  std::vector<PlacedImage> placed_;
  std::deque<Loaded> waiting_;
  std::vector<tasks::WindowDetections> windows_;  // so far, of the first image that is waiting
  // These come last, so that their threads end before the members that they use are destroyed.
  std::deque<std::future<Loaded>> reads_;
  std::deque<std::future<Loaded>> writes_;
};

}  // namespace

void detect_all(std::span<const Source> sources, const Detector& detector, const ResultFolder& folder,
                const DetectOptions& options, const Report& report) {
  Pipeline(sources, detector, folder, options, report).run();
}

}  // namespace yolamp::inference
