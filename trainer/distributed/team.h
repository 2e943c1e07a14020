#pragma once

#include "kernels/ranks.h"
#include "models/plan/runner.h"

namespace yolamp {

// One rank's view of how a batch is run together with the others.
class Team {
 public:
  // One run of the network. Every rank makes as many.
  struct Part {
    Input input;
    op::Peers peers;
    bool stands_in = false;  // this rank has no image in it, and `input` counts for nothing
  };

  // Both must outlive this. With one rank, nothing is ever sent.
  Team(Backend& backend, Ranks& ranks, bool shared_statistics);

  Ranks& ranks() const { return ranks_; }
  bool leads() const { return ranks_.rank() == 0; }
  bool shares_statistics() const { return shared_statistics_; }

  // `share` is this rank's. `images_at_once` is the same on every rank, and 0 for no limit.
  std::vector<Part> parts(const Input& share, int images_at_once) const;
  // Replaces `values` with rank 0's.
  void follow_lead(const Buffer<float>& values) const;

 private:
  Ranks& ranks_;
  bool shared_statistics_;
  std::unique_ptr<Communicator> communicator_;
  std::unique_ptr<Communicator> muted_;  // sends zeros
};

// As Team::parts(), where there may be no team.
std::vector<Team::Part> parts_of(const Team* team, const Input& share, int images_at_once);

}  // namespace yolamp
