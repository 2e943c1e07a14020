#include "kernels/gpu/ops/reduce.cuh"
#include "kernels/gpu/ops/update.h"
#include "kernels/muon.h"

// The kernels around Muon's matrix products. In their grids, y is the matrix, and the blocks along x share its
// elements. The host does not know whether a step is skipped, so the products of such a step run too, on zeros.
namespace yolamp::kernels::gpu {
namespace {

constexpr int kMuonLanes = kLanes<float>;
constexpr int kMuonBlocks = 64;  // for one matrix, at most

// The offset in the values of the block's matrix. Constant indices keep the kernel's argument out of local memory.
__device__ int64_t own_offset(const op::WeightMatrices& batch) {
  int64_t offset = 0;
#pragma unroll
  for (unsigned i = 0; i < op::WeightMatrices::kMaxCount; ++i) offset = i == blockIdx.y ? batch.offsets[i] : offset;
  return offset;
}

// Calls visit(row, column, index within the whole batch) for the start of each of the thread's packs.
template <class Visit>
__device__ void for_own_packs(const Matrices& matrices, Visit visit) {
  const auto size = static_cast<unsigned>(matrices.stride);
  const auto columns = static_cast<unsigned>(matrices.columns);
  for (auto i = static_cast<unsigned>(first_item()) * kMuonLanes; i < size; i += gridDim.x * blockDim.x * kMuonLanes)
    visit(static_cast<int>(i / columns), static_cast<int>(i % columns), blockIdx.y * matrices.stride + i);
}

__device__ float* floats_of(const Matrices& matrices) { return static_cast<float*>(matrices.data); }

// Also writes each block's sum of squares.
__global__ void muon_directions(op::WeightMatrices batch, const UpdateStep* decision, const float* gradients,
                                float* momenta, Matrices directions, float* partials) {
  const UpdateStep step = *decision;
  const int64_t offset = own_offset(batch);
  float squares = 0;
  for_own_packs(directions, [&](int row, int column, int64_t at) {
    const int64_t first = offset + static_cast<int64_t>(row) * batch.columns + column;
    Pack<float> direction{};
#pragma unroll
    for (int i = 0; i < kMuonLanes; ++i) {
      if (step.apply && column + i < batch.columns)
        direction[i] = muon_direction(step, gradients[first + i], momenta[first + i]);
      squares += direction[i] * direction[i];
    }
    store(floats_of(directions) + at, direction);
  });
  const Pair<double> total = sum_over_block({squares, 0});
  if (threadIdx.x == 0) partials[block_in_grid()] = static_cast<float>(total.first);
}

// Has the grid of muon_directions().
__global__ void muon_normalize(const float* partials, Matrices directions) {
  float squares = 0;
  for (unsigned i = 0; i < gridDim.x; ++i) squares += partials[blockIdx.y * gridDim.x + i];
  const float normalizer = muon_normalizer(squares);
  for_own_packs(directions, [&](int /*row*/, int /*column*/, int64_t at) {
    Pack<float> direction = load<kMuonLanes>(floats_of(directions) + at);
#pragma unroll
    for (int i = 0; i < kMuonLanes; ++i) direction[i] = muon_normalized(direction[i], normalizer);
    store(floats_of(directions) + at, direction);
  });
}

__global__ void muon_lower_terms(Matrices gram, Matrices polynomial) {
  for_own_packs(gram, [&](int row, int column, int64_t at) {
    Pack<float> terms = load<kMuonLanes>(floats_of(gram) + at);
#pragma unroll
    for (int i = 0; i < kMuonLanes; ++i) terms[i] = NewtonSchulz::lower_terms(terms[i], column + i == row);
    store(floats_of(polynomial) + at, terms);
  });
}

__global__ void muon_move(op::WeightMatrices batch, const UpdateStep* step, const uint8_t* boosted, Matrices orthogonal,
                          float* values) {
  if (!step->apply) return;
  const int64_t offset = own_offset(batch);
  const float rate = batch.gain * muon_rate(*step, is_boosted(boosted, offset));
  for_own_packs(orthogonal, [&](int row, int column, int64_t at) {
    const int64_t first = offset + static_cast<int64_t>(row) * batch.columns + column;
    const Pack<float> direction = load<kMuonLanes>(floats_of(orthogonal) + at);
#pragma unroll
    for (int i = 0; i < kMuonLanes; ++i) {
      if (column + i < batch.columns) values[first + i] -= rate * direction[i];
    }
  });
}

// A thread takes about four packs.
Grid grid_over(const Matrices& matrices) {
  const auto blocks = ceil_div<int64_t>(matrices.stride, int64_t{4} * kMuonLanes * kBlockThreads);
  return {dim3(std::min<int64_t>(blocks, kMuonBlocks), matrices.count), dim3(kBlockThreads)};
}

}  // namespace

void enqueue_muon(Stream& stream, const op::Update& op, const UpdateStep* step, const MatrixProducts& products) {
  const auto multiply = [&](const auto&... arguments) { products.multiply(arguments...); };
  const auto set_lower_terms = [&](const Matrices& gram, const Matrices& polynomial) {
    launch(stream, "muon_lower_terms", muon_lower_terms, grid_over(gram), gram, polynomial);
  };
  for (const op::WeightMatrices& batch : op.matrices) {
    const MuonWorkspace workspace(batch, op.workspace);
    const Matrices& directions = workspace.directions;
    require_that(batch.rows % kMuonLanes == 0 && directions.stride < 1 << 30,
                 "a matrix has whole packs of rows, and under 2^30 elements");
    const Grid grid = grid_over(directions);
    auto* partials = static_cast<float*>(workspace.next.data);  // which the iteration has not begun to use
    launch(stream, "muon_directions", muon_directions, grid, batch, step, op.gradients, op.second_moments, directions,
           partials);
    launch(stream, "muon_normalize", muon_normalize, grid, partials, directions);
    const Matrices orthogonal = orthogonalize(workspace, multiply, set_lower_terms);
    launch(stream, "muon_move", muon_move, grid, batch, step, op.boosted, orthogonal, op.values);
  }
}

}  // namespace yolamp::kernels::gpu
