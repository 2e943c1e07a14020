#include "kernels/gpu/ops/anchor_free_level.cuh"
#include "kernels/gpu/ops/flow_tile.cuh"
#include "kernels/gpu/ops/reduce.cuh"
#include "kernels/keypoint_loss.h"
#include "kernels/peers.h"

// The points are first listed in the order of their cells, so that the flow's tiles are full. The gradient depends on
// the sign of the whole batch's loss, so one pass sums that and a second differentiates. A block is a worker.
namespace yolamp::kernels::gpu {
namespace {

// What the kernels tell each other, since the host cannot know it.
struct LikelihoodState {
  LikelihoodTotals totals;
  int points;    // of this rank
  float factor;  // of the gradients

  __device__ int tiles() const { return (points + kFlowTile - 1) / kFlowTile; }
  // How many workers have a gradient.
  __device__ int busy(int workers) const { return factor == 0 ? 0 : tiles() < workers ? tiles() : workers; }
};

template <class T>
struct ResidualGradients {
  View<T> coordinates[kMaxAnchorFreeLevels], sigmas[kMaxAnchorFreeLevels];
};

__global__ void pack_flow(Flow flow, PackedFlow* packed) {
  if (const auto index = static_cast<int>(first_item()); index < PackedNet::kCount)
    packed->pack(flow, static_cast<int>(blockIdx.y), index);
}

template <class T>
__device__ int own_point_count(const Likelihood<Access<T>>& likelihood) {
  int count = 0;
  if (first_item() < likelihood.logits.grid.cells())
    likelihood.for_each_point(static_cast<int>(first_item()), [&](PointId /*id*/) { ++count; });
  return count;
}

// In this kernel and the next, a thread takes one cell.
template <class T>
__global__ void count_points(Likelihood<Access<T>> likelihood, Pair<double>* counts) {
  const Pair<double> total = sum_over_block({static_cast<double>(own_point_count(likelihood)), 0});
  if (threadIdx.x == 0) counts[blockIdx.x] = total;
}

template <class T>
__global__ void list_points(Likelihood<Access<T>> likelihood, const Pair<double>* counts, PointId* points,
                            LikelihoodState* state) {
  __shared__ int before[kBlockThreads + 1];  // the earlier blocks' count, and then each thread's
  const auto earlier = static_cast<int>(sum_partials(counts, static_cast<int>(blockIdx.x)).first);
  const int own = own_point_count(likelihood);
  before[threadIdx.x + 1] = own;
  if (threadIdx.x == 0) {
    before[0] = earlier;
    if (blockIdx.x + 1 == gridDim.x) state->points = earlier + static_cast<int>(counts[blockIdx.x].first);
  }
  __syncthreads();
  if (own == 0) return;
  int place = 0;
  for (unsigned i = 0; i <= threadIdx.x; ++i) place += before[i];
  likelihood.for_each_point(static_cast<int>(first_item()), [&](PointId id) { points[place++] = id; });
}

// Runs the flow on a tile. Returns the id of the thread's point, or -1 if it has none.
template <class T>
__device__ PointId forward_tile(FlowTile& tile, int index, const Likelihood<Access<T>>& likelihood,
                                const PointId* points, int count, float factor) {
  const int place = index * kFlowTile + static_cast<int>(threadIdx.x);
  const PointId id = threadIdx.x < kFlowTile && place < count ? points[place] : -1;
  tile.each([&](FlowPoint& point) { point = id >= 0 ? likelihood.start(id, factor) : FlowPoint{}; });
  flow_forward(tile);
  return id;
}

template <class T>
__global__ void likelihood_sums(Likelihood<Access<T>> likelihood, op::LikelihoodWorkspace workspace,
                                const LikelihoodState* state, Pair<double>* partials) {
  __shared__ FlowTile::Shared shared;
  FlowTile tile(shared, workspace.flow, nullptr);
  double sum = 0;
  for (auto index = static_cast<int>(blockIdx.x); index < state->tiles(); index += workspace.workers) {
    const PointId id = forward_tile(tile, index, likelihood, workspace.points, state->points, 1);
    if (id >= 0) sum += likelihood.loss(id, shared.points[threadIdx.x]);
  }
  const Pair<double> total = sum_over_block({sum, 0});
  if (threadIdx.x == 0) partials[blockIdx.x] = total;
}

__global__ void total_likelihood(const Pair<double>* partials, int count, LikelihoodState* state) {
  const double sum = sum_partials(partials, count).first;
  if (threadIdx.x == 0) state->totals = {sum, sum, static_cast<double>(state->points)};
}

__global__ void write_likelihood_term(LikelihoodState* state, LossSettings settings, GradientScale scale,
                                      double* terms) {
  const float weight = state->totals.weight(settings);
  state->factor = weight * scale.value();
  if (terms != nullptr) terms[kLikelihoodTerm] = state->totals.own_loss * weight;
}

// The sigmas' gradients start as zeros.
template <class T>
__global__ void likelihood_gradients(Likelihood<Access<T>> likelihood, op::LikelihoodWorkspace workspace,
                                     const LikelihoodState* state, ResidualGradients<T> gradients) {
  __shared__ FlowTile::Shared shared;
  const auto worker = static_cast<int>(blockIdx.x);
  if (worker >= state->busy(workspace.workers)) return;
  float* own = workspace.gradients + int64_t{worker} * kPackedFlowFloats;
  for (unsigned i = threadIdx.x * kLanes<float>; i < kPackedFlowFloats; i += kBlockThreads * kLanes<float>)
    store(own + i, Pack<float>{});
  FlowTile tile(shared, workspace.flow, own);
  for (int index = worker; index < state->tiles(); index += workspace.workers) {
    const PointId id = forward_tile(tile, index, likelihood, workspace.points, state->points, state->factor);
    flow_backward(tile);
    for (int axis = 0; axis < 2 && id >= 0; ++axis) {
      const ResidualGradient by = likelihood.gradient(id, axis, shared.points[threadIdx.x]);
      const int pixel = likelihood.logits.grid.pixel_of(by.cell);
      T& coordinate = *gradients.coordinates[by.cell.level].at(pixel, by.coordinate_channel);
      narrow(widen(coordinate) + by.coordinate, coordinate);
      narrow(by.sigma, *gradients.sigmas[by.cell.level].at(pixel, by.sigma_channel));
    }
  }
}

// Has the grid of pack_flow().
__global__ void add_flow_gradients(Flow flow, op::LikelihoodWorkspace workspace, const LikelihoodState* state) {
  const auto index = static_cast<int>(first_item());
  const auto net = static_cast<int>(blockIdx.y);
  float* gradient = index < PackedNet::kCount ? flow.element(net, index).gradient : nullptr;
  if (gradient == nullptr) return;
  const int busy = state->busy(workspace.workers);
  float sum = 0;
  for (int worker = 0; worker < busy; ++worker)
    sum += workspace.gradients[(worker * kFlowNets + net) * PackedNet::kPitch + index];
  *gradient += sum;
}

template <class T>
void launch_likelihood(Stream& stream, const op::KeypointLikelihood& op) {
  const op::LossOperands& operands = op.operands;
  const op::LikelihoodWorkspace workspace(op);
  const auto likelihood = op::likelihood_of<Access<T>>(op);
  const dim3 threads(kBlockThreads);
  const Grid by_parameter{dim3(ceil_div(PackedNet::kCount, kBlockThreads), kFlowNets), threads};
  const Grid by_cell{dim3(ceil_div(likelihood.logits.grid.cells(), kBlockThreads)), threads};
  const Grid by_worker{dim3(workspace.workers), threads};
  const int most_blocks = std::max(blocks_of(by_cell), workspace.workers);
  auto* const partials =
      static_cast<Pair<double>*>(stream.scratch(most_blocks * sizeof(Pair<double>) + sizeof(LikelihoodState)));
  auto* const state = reinterpret_cast<LikelihoodState*>(partials + most_blocks);

  launch(stream, "pack_flow", pack_flow, by_parameter, op.flow, workspace.flow);
  launch(stream, "count_points", count_points<T>, by_cell, likelihood, partials);
  launch(stream, "list_points", list_points<T>, by_cell, likelihood, partials, workspace.points, state);
  launch(stream, "likelihood_sums", likelihood_sums<T>, by_worker, likelihood, workspace, state, partials);
  launch(stream, "total_likelihood", total_likelihood, {dim3(1), threads}, partials, workspace.workers, state);
  sum_over(operands.peers, &state->totals.loss, 2);
  launch(stream, "write_likelihood_term", write_likelihood_term, {dim3(1), dim3(1)}, state, operands.settings,
         operands.gradient_scale(), operands.terms);

  ResidualGradients<T> gradients{};
  for (size_t i = 0; i < op.sigmas.size(); ++i) {
    const Tensor& sigmas = op.sigmas[i].gradient;
    stream.fill(sigmas.data, 0, sigmas.shape.elements() * sizeof(T));
    gradients.coordinates[i] = view<T>(operands.head.levels[i].grad_extras);
    gradients.sigmas[i] = view<T>(sigmas);
  }
  launch(stream, "likelihood_gradients", likelihood_gradients<T>, by_worker, likelihood, workspace, state, gradients);
  launch(stream, "add_flow_gradients", add_flow_gradients, by_parameter, op.flow, workspace, state);
}

}  // namespace

template <>
void enqueue(Stream& stream, const op::KeypointLikelihood& op) {
  with_type(op.operands.head.levels.at(0).boxes.dtype, [&]<class T>(T) { launch_likelihood<T>(stream, op); });
}

}  // namespace yolamp::kernels::gpu
