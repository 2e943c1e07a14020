#include "data/loader.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "common/error.h"
#include "data/images/recent.h"
#include "data/images/store.h"
#include "data/sampling/sample.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/render/render.h"

namespace yolamp::data {
namespace {

LoaderOptions checked(const LoaderOptions& options) {
  require(options.batch_size > 0 && options.workers >= 0, "a batch has images, and workers are not negative");
  const InputSpec& input = options.input;
  const auto in_whole_strides = [&](int side) { return side > 0 && side % options.stride == 0; };
  require(options.stride > 0 && in_whole_strides(input.height) && in_whole_strides(input.width),
          "the image size is in whole strides");
  const TaskSpec& task = options.task;
  require(task.kind != TaskKind::segment || (task.mask_stride > 0 && options.stride % task.mask_stride == 0),
          "a stride is a whole number of mask pixels");
  require(task.kind != TaskKind::pose || task.keypoints.count == options.keypoints.shape.count,
          "the model and the data set have the same number of keypoints");
  return options;
}

int own_threads(const LoaderOptions& options) { return options.on_compute_threads ? 0 : options.workers; }

// The number of batch buffers: one for the caller, one that is ready, and enough in progress to keep every worker busy.
int ring_size(const LoaderOptions& options) {
  return own_threads(options) == 0 ? 1 : 2 + ceil_div(options.workers, ceil_div(options.batch_size, options.ranks));
}

kernels::RenderSpec with_pixel_addresses(std::span<const uint8_t* const> images, kernels::RenderSpec spec) {
  for (kernels::Scene& scene : spec.scenes) {
    for (int i = 0; i < scene.tile_count; ++i) scene.tiles[i].pixels = images[scene.tiles[i].image];
  }
  return spec;
}

// A batch in progress. Each slot is written only by the thread that took it.
struct Buffer {
  struct Slot {
    SampleTargets targets;
    std::vector<kernels::MaskWord> masks;  // if the device renders it
    std::exception_ptr error;
  };

  void open(const BatchPlan& plan, bool as_render_specs) {
    batch.shape = {plan.count, plan.output.height, plan.output.width, plan.output.channels};
    batch.pixels.resize(as_render_specs ? 0 : batch.shape.elements());
    batch.render_specs.resize(as_render_specs ? plan.count : 0);
    batch.total_images = plan.total;
    batch.placements.resize(plan.count);
    slots.assign(plan.count, {});
    unfinished = plan.count;
  }

  const Batch& close() {
    batch.targets.clear();
    batch.keypoints.clear();
    batch.mask_owners.clear();
    batch.target_offsets.assign(1, 0);
    const auto append = [](auto& all, const auto& part) { all.insert(all.end(), part.begin(), part.end()); };
    for (const Slot& slot : slots) {
      if (slot.error) std::rethrow_exception(slot.error);
      append(batch.targets, slot.targets.rows);
      append(batch.keypoints, slot.targets.keypoints);
      append(batch.mask_owners, slot.targets.mask_owners);
      batch.target_offsets.push_back(static_cast<int>(batch.targets.size()));
    }
    gather_paste_masks();
    return batch;
  }

  void gather_paste_masks() {
    batch.render_masks.clear();
    for (size_t slot = 0; slot < batch.render_specs.size(); ++slot) {
      for (int64_t& mask : batch.render_specs[slot].paste_masks) {
        if (mask != kernels::kNoMask) mask += std::ssize(batch.render_masks);
      }
      batch.render_masks.insert(batch.render_masks.end(), slots[slot].masks.begin(), slots[slot].masks.end());
    }
  }

  Batch batch;
  std::vector<Slot> slots;
  int unfinished = 0;
};

}  // namespace

// Threads take the samples of an epoch one by one, in order, and render them into a ring of buffers.
class Loader::Pipeline {
 public:
  Pipeline(const Split& split, const LoaderOptions& options)
      : split_(split),
        options_(checked(options)),
        batches_(static_cast<int>(plan_epoch(split, options_, {.mosaic = false}).batches.size())),
        images_(split, options),
        ring_(ring_size(options)) {
    try {
      for (int i = 0; i < own_threads(options); ++i) workers_.emplace_back([this] { work(); });
    } catch (const std::system_error& error) {
      stop();
      fail(ErrorKind::usage, "Cannot start {} loader threads: {}. Lower --workers.", options.workers, error.what());
    }
  }
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline() { stop(); }

  int batches() const { return batches_; }
  bool is_tiled() const { return options_.input.is_tiled(); }

  void start(const Epoch& epoch) {
    require(epoch.first_batch >= 0 && epoch.first_batch <= batches(), "an epoch starts at one of its batches");
    if (unconsumed_ == epoch) return;
    EpochPlan epoch_plan = plan_epoch(split_, options_, epoch);
    std::unique_lock lock(mutex_);
    allowed_ = 0;
    finished_.wait(lock, [&] { return busy_ == 0; });
    epoch_plan_ = std::move(epoch_plan);
    recent_.finish_all();
    if (epoch_plan_.partners.empty() || is_tiled()) recent_.release();
    to_deliver_ = to_take_ = epoch.first_batch;
    slot_to_take_ = 0;
    unconsumed_ = epoch;
    prefetched_.assign(split_.size(), false);
    release_buffers();
  }

  const Batch* next() {
    unconsumed_.reset();
    std::unique_lock lock(mutex_);
    if (to_deliver_ == std::ssize(epoch_plan_.batches)) return nullptr;
    release_buffers();
    if (options_.on_compute_threads && options_.workers > 0) {
      read_ahead(to_deliver_ + 1);
      make_on_compute_threads(lock);
    }
    // The calling thread would otherwise be idle, so it makes samples too.
    while (to_take_ == to_deliver_) make_sample(lock);
    Buffer& buffer = buffer_of(to_deliver_);
    finished_.wait(lock, [&] { return buffer.unfinished == 0; });
    recent_.finish(to_deliver_++);
    // An image that is tiled may be huge, and the next one may be many batches away.
    if (is_tiled()) recent_.release();
    return &buffer.close();
  }

 private:
  Buffer& buffer_of(int batch) { return ring_[batch % ring_.size()]; }

  // Lets the workers fill every buffer. The caller must no longer be using a batch.
  void release_buffers() {
    allowed_ = std::min(to_deliver_ + static_cast<int>(ring_.size()), batches());
    work_to_do_.notify_all();
  }

  void work() {
    std::unique_lock lock(mutex_);
    while (true) {
      work_to_do_.wait(lock, [&] { return stopping_ || to_take_ < allowed_; });
      if (stopping_) return;
      make_sample(lock);
    }
  }

  void make_on_compute_threads(std::unique_lock<std::mutex>& lock) {
    std::exception_ptr error;
    lock.unlock();
    kernels::cpu::parallel_tasks(options_.workers, kernels::cpu::thread_count(), [&](int64_t /*task*/, int /*thread*/) {
      std::unique_lock held(mutex_);
      try {
        while (to_take_ == to_deliver_) make_sample(held);
      } catch (...) {
        error = std::current_exception();  // no memory for the batch
      }
    });
    lock.lock();
    if (error) std::rethrow_exception(error);
  }

  // Prefetches the files of `batch`, so that the compute threads do not wait for a slow file system. This takes almost
  // no CPU time.
  void read_ahead(int batch) {
    if (batch == batches()) return;
    std::vector<int> images;
    const auto request = [&](int position) {
      const int image = epoch_plan_.order[position].image;
      if (!prefetched_[image] && std::cmp_greater_equal(image, images_.cached())) images.push_back(image);
      prefetched_[image] = true;
    };
    const BatchPlan& plan = epoch_plan_.batches[batch];
    for (int position = plan.first; position < plan.first + plan.count; ++position) {
      request(position);
      if (!epoch_plan_.partners.empty()) std::ranges::for_each(epoch_plan_.partners[position].positions, request);
    }
    if (images.empty()) return;
    // If no thread can be started, the task is deferred and never runs, which is harmless.
    reading_ = std::async(std::launch::async | std::launch::deferred, [this, images = std::move(images)] {
      for (const int image : images) images_.read_ahead(image);
    });
  }

  void stop() {
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    work_to_do_.notify_all();
    for (std::thread& worker : workers_) worker.join();
  }

  // Takes the next sample, and makes it with `lock` released.
  void make_sample(std::unique_lock<std::mutex>& lock) {
    const BatchPlan& plan = epoch_plan_.batches[to_take_];
    Buffer& buffer = buffer_of(to_take_);
    const int slot = slot_to_take_;
    if (slot == 0) buffer.open(plan, !options_.device_images.empty());
    if (++slot_to_take_ == plan.count) {
      slot_to_take_ = 0;
      ++to_take_;
    }
    ++busy_;
    lock.unlock();
    try {
      fill(buffer, plan, slot);
    } catch (...) {
      buffer.slots[slot].error = std::current_exception();
    }
    lock.lock();
    --busy_;
    if (--buffer.unfinished == 0 || busy_ == 0) finished_.notify_one();
  }

  std::shared_ptr<const Image> image_for(int position, int image) {
    const std::optional<int> last_batch = epoch_plan_.keep_until(position, image);
    return last_batch ? recent_.get(image, *last_batch) : images_.get(image);
  }

  void fill(Buffer& buffer, const BatchPlan& plan, int slot) {
    Sample sample = draw_sample(split_, options_, epoch_plan_, plan, slot);
    buffer.batch.placements[slot] = sample.placement;
    buffer.slots[slot].targets = std::move(sample.targets);
    if (!options_.device_images.empty()) {
      buffer.batch.render_specs[slot] = with_pixel_addresses(options_.device_images, sample.spec);
      buffer.slots[slot].masks = std::move(sample.masks);
      return;
    }
    std::vector<std::shared_ptr<const Image>> in_use;
    for (kernels::Scene& scene : sample.spec.scenes) {
      for (int i = 0; i < scene.tile_count; ++i) {
        scene.tiles[i].pixels = in_use.emplace_back(image_for(plan.first + slot, scene.tiles[i].image))->pixels.data();
      }
    }
    kernels::cpu::render(sample.spec, &buffer.batch.pixels[slot * plan.output.bytes()], sample.masks.data());
  }

  const Split& split_;
  const LoaderOptions options_;
  const int batches_;
  const ImageStore images_;
  RecentImages recent_{[this](int image) { return images_.get(image); }};
  std::vector<Buffer> ring_;
  EpochPlan epoch_plan_;             // changes only while no thread is busy
  std::optional<Epoch> unconsumed_;  // the current epoch, until its first batch is taken
  std::vector<bool> prefetched_;     // whether each image has been prefetched in this epoch
  std::future<void> reading_;

  std::mutex mutex_;
  std::condition_variable work_to_do_, finished_;
  int to_deliver_ = 0;                  // the batch that next() returns
  int to_take_ = 0, slot_to_take_ = 0;  // the first sample that no thread has taken
  int allowed_ = 0;                     // batches before this one have a buffer
  int busy_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> workers_;
};

Loader::Loader(const Split& split, const LoaderOptions& options)
    : pipeline_(std::make_unique<Pipeline>(split, options)) {}
Loader::~Loader() = default;

int Loader::batches() const { return pipeline_->batches(); }
bool Loader::is_tiled() const { return pipeline_->is_tiled(); }
void Loader::start(const Epoch& epoch) { pipeline_->start(epoch); }
const Batch* Loader::next() { return pipeline_->next(); }

}  // namespace yolamp::data
