#include "trainer/distributed/team.h"

namespace yolamp {
namespace {

class Muted final : public Communicator {
 public:
  Muted(Backend& backend, Communicator& live) : backend_(backend), live_(live) {}

  void sum(float* values, int64_t count) override { live_.sum(zeroed(values, count), count); }
  void sum(double* values, int64_t count) override { live_.sum(zeroed(values, count), count); }
  void start_sum(float* values, int64_t count) override { live_.start_sum(zeroed(values, count), count); }
  void finish_sums() override { live_.finish_sums(); }

 private:
  template <class T>
  T* zeroed(T* values, int64_t count) {
    backend_.fill(values, 0, count * sizeof(T));
    return values;
  }

  Backend& backend_;
  Communicator& live_;
};

}  // namespace

Team::Team(Backend& backend, Ranks& ranks, bool shared_statistics)
    : ranks_(ranks), shared_statistics_(shared_statistics) {
  if (ranks.size() == 1) return;
  communicator_ = backend.connect(ranks);
  muted_ = std::make_unique<Muted>(backend, *communicator_);
}

std::vector<Team::Part> Team::parts(const Input& share, int images_at_once) const {
  if (!communicator_) return parts_of(nullptr, share, images_at_once);
  const auto images_of = [&](int rank) { return share_of(share.total_images, rank, ranks_.size()).count; };
  const int size = part_size(images_of(0), images_at_once);
  std::vector<Part> parts;
  for (int first = 0; first < images_of(0); first += size) {
    const auto in_part = [&](int rank) { return std::clamp(images_of(rank) - first, 0, size); };
    int total = 0;
    for (int rank = 0; rank < ranks_.size(); ++rank) total += in_part(rank);
    const int mine = in_part(ranks_.rank());
    parts.push_back(mine > 0 ? Part{share.images(first, mine), {communicator_.get(), total}}
                             : Part{share.images(0, 1), {muted_.get(), total}, true});
  }
  return parts;
}

void Team::follow_lead(const Buffer<float>& values) const {
  if (communicator_) (leads() ? communicator_ : muted_)->sum(values.data(), std::ssize(values));
}

std::vector<Team::Part> parts_of(const Team* team, const Input& share, int images_at_once) {
  if (team != nullptr) return team->parts(share, images_at_once);
  std::vector<Team::Part> parts;
  for (const Input& input : share.in_parts(images_at_once)) parts.push_back({input});
  return parts;
}

}  // namespace yolamp
