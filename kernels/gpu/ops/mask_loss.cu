#include <algorithm>

#include "kernels/gpu/ops/anchor_free_level.cuh"
#include "kernels/gpu/ops/reduce.cuh"
#include "kernels/mask_loss.h"
#include "kernels/math/mask_loss.h"

// list_matches lists each image's matched cells. Then mask_of_cells gives a block to each of those, for the loss and
// the coefficients' gradient. mask_of_tiles gives a block to each tile of pixels, which gathers the prototypes'
// gradient from the cells whose boxes reach it. Both compute the logits, so that no mask is stored and no two blocks
// share a sum.
namespace yolamp::kernels::gpu {
namespace {

constexpr int kTileSide = 16;
static_assert(kTileSide * kTileSide == kBlockThreads);

// A thread holds this many channels in registers. A model with more prototypes takes a round for each such chunk.
constexpr int kChunkChannels = 32;
constexpr int kChunkParts = kChunkChannels / kChannelAlignment;
using ChunkPart = Lanes<float, kChannelAlignment>;

// In the order of the cells. An image's list starts at the index of its first cell.
struct MatchLists {
  int* cells;
  int* counts;
};

// A block takes one image, and a thread a run of its cells.
__global__ void list_matches(const CellState* states, int cells_per_image, MatchLists lists) {
  __shared__ int counts[kBlockThreads];
  const auto thread = static_cast<int>(threadIdx.x);
  const int first = static_cast<int>(blockIdx.x) * cells_per_image;
  const int run = (cells_per_image + kBlockThreads - 1) / kBlockThreads;
  const int begin = thread * run;
  const int end = begin + run < cells_per_image ? begin + run : cells_per_image;
  int count = 0;
  for (int i = begin; i < end; ++i) count += static_cast<int>(states[first + i].is_matched());
  counts[thread] = count;
  __syncthreads();
  int place = 0;
  for (int other = 0; other < thread; ++other) place += counts[other];
  for (int i = begin; i < end; ++i) {
    if (states[first + i].is_matched()) lists.cells[first + place++] = first + i;
  }
  if (thread == kBlockThreads - 1) lists.counts[blockIdx.x] = place;
}

template <class T>
struct MaskMatch {
  MaskTarget target;
  const T* coefficients;
};

template <class T>
struct MaskHead {
  AssignedHead<T> head;
  View<T> prototypes, grad_prototypes;
  Extent masks;
  MatchLists lists;

  __device__ int listed_cell(int image, int place) const {
    return lists.cells[image * head.logits.grid.cells_per_image + place];
  }
  __device__ MaskMatch<T> match_of(int index) const {
    const Cell cell = head.logits.grid.cell_at(index);
    return {mask_target(head.targets, cell.image, head.assignment.cells[index].target, masks.width, masks.height),
            head.views.levels[cell.level].extras.at(head.logits.grid.pixel_of(cell), 0)};
  }
  __device__ float gradient_weight() const {
    return mask_term_weight(head.settings, *head.assignment.totals) * head.scale.value();
  }
};

// A logit is the product of a cell's coefficients and a pixel's prototypes. This holds one of the two fixed, and sums
// the gradient of a chunk of its channels over many of the other.
template <class T>
struct ChunkGradient {
  const T* fixed;
  int first, channels;
  ChunkPart held[kChunkParts];
  ChunkPart sums[kChunkParts];

  __device__ ChunkGradient(const T* values, int first_channel, int channel_count)
      : fixed(values), first(first_channel), channels(channel_count) {
#pragma unroll
    for (int part = 0; part < kChunkParts; ++part) {
      held[part] = load_part(fixed, part);
      sums[part] = {};
    }
  }

  __device__ int channel_of(int part) const { return first + part * kChannelAlignment; }
  __device__ ChunkPart load_part(const T* values, int part) const {
    return channel_of(part) < channels ? load<kChannelAlignment>(values + channel_of(part)) : ChunkPart{};
  }

  // Returns the cross-entropy, whose gradient is added with this `weight`.
  __device__ float add(const T* other, bool truth, float weight) {
    ChunkPart values[kChunkParts];
    float logit = 0;
#pragma unroll
    for (int part = 0; part < kChunkParts; ++part) {
      values[part] = load_part(other, part);
      logit += dot(held[part], values[part]);
    }
    for (int c = 0; channels > kChunkChannels && c < channels; c += kChannelAlignment) {
      if (c < first || c >= first + kChunkChannels)
        logit += dot(load<kChannelAlignment>(fixed + c), load<kChannelAlignment>(other + c));
    }
    const ValueAndSlope loss = anchor_free_class_loss(logit, truth ? 1 : 0);
    const float slope = loss.slope * weight;
#pragma unroll
    for (int part = 0; part < kChunkParts; ++part) {
#pragma unroll
      for (int i = 0; i < kChannelAlignment; ++i) sums[part][i] += slope * values[part][i];
    }
    return loss.value;
  }

  __device__ void store_sums(T* gradient) const {
#pragma unroll
    for (int part = 0; part < kChunkParts; ++part) {
      if (channel_of(part) < channels) store(gradient + channel_of(part), sums[part]);
    }
  }

  __device__ static float dot(const ChunkPart& left, const ChunkPart& right) {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < kChannelAlignment; ++i) sum += left[i] * right[i];
    return sum;
  }
};

// The blocks of one row of the grid share an image's matched cells, and a block's threads share the pixels of a cell's
// window. The gradients start as zeros.
template <class T>
__global__ void mask_of_cells(MaskHead<T> masked, Pair<double>* partials) {
  const AssignedHead<T>& head = masked.head;
  const auto image = static_cast<int>(blockIdx.y);
  const int thread = thread_in_block();
  const int channels = masked.masks.channels;
  const float weight = masked.gradient_weight();
  double sum = 0;
  for (auto place = static_cast<int>(blockIdx.x); place < masked.lists.counts[image];
       place += static_cast<int>(gridDim.x)) {
    const int index = masked.listed_cell(image, place);
    const MaskMatch<T> match = masked.match_of(index);
    const CellWindow& window = match.target.window;
    const Cell cell = head.logits.grid.cell_at(index);
    const View<T> gradients = head.views.levels[cell.level].grad_extras;
    for (int first = 0; first < channels; first += kChunkChannels) {
      ChunkGradient<T> chunk(match.coefficients, first, channels);
      float loss = 0;
      for (int i = thread; i < window.count(); i += kBlockThreads) {
        const unsigned pixel = pixel_at({image, window.y(i), window.x(i)}, masked.masks);
        loss += chunk.add(masked.prototypes.at(pixel, 0), head.targets.mask_owners[pixel] == match.target.owner,
                          weight * match.target.weight);
      }
      if (first == 0) sum += loss * match.target.weight;
      if (gradients.data == nullptr) break;
#pragma unroll
      for (int part = 0; part < kChunkParts; ++part) {
        if (chunk.channel_of(part) >= channels) continue;
        const float total = sum_over_rows(chunk.sums[part]);
        if (thread < kChannelAlignment)
          narrow(total, *gradients.at(head.logits.grid.pixel_of(cell), chunk.channel_of(part) + thread));
      }
    }
  }
  const Pair<double> total = sum_over_block({sum, 0});
  if (thread == 0) partials[block_in_grid()] = total;
}

__device__ bool spans_meet(const CellSpan& span, int first, int count) {
  return first < span.first + span.count && span.first < first + count;
}

__device__ bool meets_square(const CellWindow& window, int left, int top, int side) {
  return spans_meet(window.across, left, side) && spans_meet(window.down, top, side);
}

// Packs the matches that a tile's threads keep into `kept`, and returns their number. Their places come from a prefix
// sum, so their order is fixed.
template <class T>
__device__ int keep_matches(const MaskMatch<T>& match, bool is_kept, MaskMatch<T>* kept) {
  __shared__ int flags[kTileSide][kTileSide];
  __shared__ int counts_by_row[kTileSide];
  const auto column = static_cast<int>(threadIdx.x);
  const auto row = static_cast<int>(threadIdx.y);
  flags[row][column] = static_cast<int>(is_kept);
  __syncthreads();
  int before = 0;
  for (int i = 0; i < column; ++i) before += flags[row][i];
  if (column == kTileSide - 1) counts_by_row[row] = before + static_cast<int>(is_kept);
  __syncthreads();
  int count = 0;
  for (int i = 0; i < kTileSide; ++i) {
    count += counts_by_row[i];
    if (i < row) before += counts_by_row[i];
  }
  if (is_kept) kept[before] = match;
  __syncthreads();
  return count;
}

// A thread takes one pixel of a tile. The block loads the image's matches in batches, and keeps those that reach the
// tile.
template <class T>
__global__ void mask_of_tiles(MaskHead<T> masked) {
  __shared__ MaskMatch<T> nearby[kBlockThreads];
  const Extent& masks = masked.masks;
  const int tiles_across = (masks.width + kTileSide - 1) / kTileSide;
  const int left = static_cast<int>(blockIdx.x) % tiles_across * kTileSide;
  const int top = static_cast<int>(blockIdx.x) / tiles_across * kTileSide;
  const Position own{static_cast<int>(blockIdx.y), top + static_cast<int>(threadIdx.y),
                     left + static_cast<int>(threadIdx.x)};
  const bool is_inside = own.y < masks.height && own.x < masks.width;
  const unsigned pixel = is_inside ? pixel_at(own, masks) : 0;
  const MaskOwner owner = masked.head.targets.mask_owners[pixel];
  const int listed = masked.lists.counts[own.image];
  const float weight = masked.gradient_weight();

  for (int first = 0; first < masks.channels; first += kChunkChannels) {
    ChunkGradient<T> chunk(masked.prototypes.at(pixel, 0), first, masks.channels);
    for (int batch = 0; batch < listed; batch += kBlockThreads) {
      const int place = batch + thread_in_block();
      const MaskMatch<T> match =
          place < listed ? masked.match_of(masked.listed_cell(own.image, place)) : MaskMatch<T>{};
      const int count = keep_matches(match, meets_square(match.target.window, left, top, kTileSide), nearby);
      for (int i = 0; i < count; ++i) {
        const MaskTarget& target = nearby[i].target;
        if (meets_square(target.window, own.x, own.y, 1))
          chunk.add(nearby[i].coefficients, owner == target.owner, weight * target.weight);
      }
    }
    if (is_inside) chunk.store_sums(masked.grad_prototypes.at(pixel, 0));
  }
}

__global__ void write_mask_term(const Pair<double>* partials, int count, LossSettings settings,
                                const AssignmentTotals* totals, double* terms) {
  const Pair<double> sum = sum_partials(partials, count);
  if (threadIdx.x == 0) terms[kMaskTerm] = sum.first * mask_term_weight(settings, *totals);
}

template <class T>
void launch_mask_loss(Stream& stream, const op::MaskLoss& op) {
  const op::LossOperands& operands = op.operands;
  const Tensor& prototypes = operands.head.prototypes;
  require_alike({prototypes, op.grad_prototypes});
  const AssignedHead<T> head = assigned_head<T>(operands);
  const AnchorFreeGrid& grid = head.logits.grid;
  const Grid by_match{
      dim3(std::min(ceil_div(stream.multiprocessors() * kMapBlocks, grid.images), grid.cells_per_image), grid.images),
      dim3(1, kBlockThreads)};
  auto* const partials = static_cast<Pair<double>*>(stream.scratch(
      blocks_of(by_match) * sizeof(Pair<double>) + (size_t{1} * grid.cells() + grid.images) * sizeof(int)));
  auto* const cells = reinterpret_cast<int*>(partials + blocks_of(by_match));
  const MaskHead<T> masked{
      head, view<T>(prototypes), view<T>(op.grad_prototypes), extent_of(prototypes), {cells, cells + grid.cells()}};

  launch(stream, "list_matches", list_matches, {dim3(grid.images), dim3(kBlockThreads)}, operands.assignment.cells,
         grid.cells_per_image, masked.lists);
  for (const op::AnchorFreeLevel& level : operands.head.levels) {
    if (level.grad_extras) stream.fill(level.grad_extras.data, 0, level.grad_extras.shape.elements() * sizeof(T));
  }
  launch(stream, "mask_of_cells", mask_of_cells<T>, by_match, masked, partials);
  if (op.grad_prototypes) {
    const int tiles = ceil_div(prototypes.shape.h, kTileSide) * ceil_div(prototypes.shape.w, kTileSide);
    launch(stream, "mask_of_tiles", mask_of_tiles<T>, {dim3(tiles, grid.images), dim3(kTileSide, kTileSide)}, masked);
  }
  if (operands.terms == nullptr) return;
  launch(stream, "write_mask_term", write_mask_term, flat_grid(stream, 1), partials, blocks_of(by_match),
         operands.settings, operands.assignment.totals, operands.terms);
}

}  // namespace

template <>
void enqueue(Stream& stream, const op::MaskLoss& op) {
  validate(op);
  with_type(op.operands.head.prototypes.dtype, [&]<class T>(T) { launch_mask_loss<T>(stream, op); });
}

}  // namespace yolamp::kernels::gpu
