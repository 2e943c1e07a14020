// The keypoints' likelihood term. Its gradient depends on the sign of the whole batch's loss, so it takes two passes.
#include <numeric>
#include <span>

#include "kernels/cpu/anchor_free/access.h"
#include "kernels/cpu/anchor_free/cell_range.h"
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/keypoints/flow_tile.h"
#include "kernels/keypoint_loss.h"
#include "kernels/peers.h"

namespace yolamp::kernels::cpu {
namespace {

template <class T>
class LikelihoodPasses {
 public:
  explicit LikelihoodPasses(const op::KeypointLikelihood& op)
      : op_(op), workspace_(op), likelihood_(op::likelihood_of<Access<T>>(op)) {
    for (int index = 0; index < likelihood_.logits.grid.cells(); ++index)
      likelihood_.for_each_point(index, [&](PointId id) { workspace_.points[points_++] = id; });
    parallel_each(kFlowNets, [&](int net) {
      for (int i = 0; i < PackedNet::kCount; ++i) workspace_.flow->pack(op.flow, net, i);
    });
  }

  LikelihoodTotals forward() const {
    std::vector<double> sums(tiles());
    parallel_each(sums.size(), [&](int index) {
      const std::span<const PointId> ids = ids_in(index);
      const FlowTile tile = forward_tile(ids, 1, nullptr);
      for (size_t i = 0; i < ids.size(); ++i) sums[index] += likelihood_.loss(ids[i], tile.points[i]);
    });
    const double own = std::accumulate(sums.begin(), sums.end(), 0.0);
    std::array<double, 2> all{own, static_cast<double>(points_)};
    sum_over(op_.operands.peers, all.data(), std::ssize(all));
    return {own, all[0], all[1]};
  }

  void backward(float factor) const {
    const std::vector<CellRange> ranges = cell_ranges_of(likelihood_.logits.grid);
    parallel_each(ranges.size(), [&](int task) {
      const Pixels<T> gradients(op_.sigmas[ranges[task].level].gradient);
      std::fill(gradients[ranges[task].begin], gradients[ranges[task].end], T{});
    });
    if (factor == 0 || points_ == 0) return;
    const int workers = std::min(workspace_.workers, tiles());
    parallel_each(workers, [&](int worker) {
      std::fill_n(gradients_of(worker), kPackedFlowFloats, 0.F);
      for (int index = worker; index < tiles(); index += workers)
        backward_tile(ids_in(index), factor, gradients_of(worker));
    });
    parallel_each(kFlowNets, [&](int net) { add_gradients(net, workers); });
  }

 private:
  int tiles() const { return ceil_div(points_, kFlowTile); }
  std::span<const PointId> ids_in(int tile) const {
    const int first = tile * kFlowTile;
    return std::span(workspace_.points + first, std::min(kFlowTile, points_ - first));
  }
  float* gradients_of(int worker, int net = 0) const {
    return workspace_.gradients + (int64_t{worker} * kFlowNets + net) * PackedNet::kPitch;
  }

  FlowTile forward_tile(std::span<const PointId> ids, float factor, float* gradients) const {
    FlowTile tile{*workspace_.flow, gradients};
    for (size_t i = 0; i < ids.size(); ++i) tile.points[i] = likelihood_.start(ids[i], factor);
    flow_forward(tile);
    return tile;
  }

  void backward_tile(std::span<const PointId> ids, float factor, float* gradients) const {
    FlowTile tile = forward_tile(ids, factor, gradients);
    flow_backward(tile);
    for (size_t i = 0; i < ids.size(); ++i) {
      for (int axis = 0; axis < 2; ++axis) {
        const ResidualGradient by = likelihood_.gradient(ids[i], axis, tile.points[i]);
        const int pixel = likelihood_.logits.grid.pixel_of(by.cell);
        T* coordinate = Pixels<T>(op_.operands.head.levels[by.cell.level].grad_extras)[pixel] + by.coordinate_channel;
        write(read(coordinate) + by.coordinate, coordinate);
        write(by.sigma, Pixels<T>(op_.sigmas[by.cell.level].gradient)[pixel] + by.sigma_channel);
      }
    }
  }

  void add_gradients(int net, int workers) const {
    std::array<float, PackedNet::kPitch> sums{};
    for (int worker = 0; worker < workers; ++worker) {
      const float* own = gradients_of(worker, net);
      for (int i = 0; i < PackedNet::kPitch; ++i) sums[i] += own[i];
    }
    for (int i = 0; i < PackedNet::kCount; ++i) {
      if (float* gradient = op_.flow.element(net, i).gradient) *gradient += sums[i];
    }
  }

  const op::KeypointLikelihood& op_;
  op::LikelihoodWorkspace workspace_;
  Likelihood<Access<T>> likelihood_;
  int points_ = 0;
};

}  // namespace

template <>
void run(const op::KeypointLikelihood& op) {
  const op::LossOperands& operands = op.operands;
  with_storage(operands.head.levels.at(0).boxes.dtype, [&]<class T>(T) {
    const LikelihoodPasses<T> passes(op);
    const LikelihoodTotals totals = passes.forward();
    const float weight = totals.weight(operands.settings);
    if (operands.terms != nullptr) operands.terms[kLikelihoodTerm] = totals.own_loss * weight;
    passes.backward(weight * operands.gradient_scale().value());
  });
}

}  // namespace yolamp::kernels::cpu
