// The work is cut into pieces that do not depend on the number of threads, so neither does the result. Ranks with
// different thread counts therefore keep the same weights.
#include "kernels/cpu/muon.h"

#include <oneapi/dnnl/dnnl.h>

#include <atomic>
#include <numeric>
#include <vector>

#include "common/error.h"
#include "kernels/cpu/parallel.h"
#include "kernels/muon.h"

namespace yolamp::kernels::cpu {
namespace {

float* element_of(const Matrices& matrices, int64_t matrix, int64_t row, int64_t column) {
  if (matrices.transposed) std::swap(row, column);
  return static_cast<float*>(matrices.at(matrix * matrices.stride + row * matrices.pitch + column));
}

// A thread takes one tile of one result.
void multiply_in_tiles(const Matrices& first, const Matrices& second, const Matrices& result,
                       const ProductOptions& options) {
  constexpr int64_t kTileRows = 128;
  constexpr int64_t kTileColumns = 192;
  const auto across = ceil_div<int64_t>(result.columns, kTileColumns);
  const int64_t tiles = ceil_div<int64_t>(result.rows, kTileRows) * across;
  std::atomic<bool> failed = false;
  parallel_for(result.count * tiles, 1, [&](int64_t task, int64_t /*end*/) {
    const ScopedThreadCount serial(1);  // oneDNN would split a lone task's sums among the idle threads
    const int64_t matrix = task / tiles;
    const int64_t row = task % tiles / across * kTileRows;
    const int64_t column = task % across * kTileColumns;
    const dnnl_status_t status =
        dnnl_sgemm(first.transposed ? 'T' : 'N', second.transposed ? 'T' : 'N', std::min(kTileRows, result.rows - row),
                   std::min(kTileColumns, result.columns - column), first.columns, options.factor,
                   element_of(first, matrix, row, 0), first.pitch, element_of(second, matrix, 0, column), second.pitch,
                   options.accumulate ? 1 : 0, element_of(result, matrix, row, column), result.pitch);
    if (status != dnnl_success) failed = true;
  });
  if (failed) fail(ErrorKind::device, "oneDNN failed in MuSGD's matrix products. Memory may be short.");
}

// Calls body(matrix, row) for each row of each matrix, on the compute threads.
template <class Body>
void for_each_matrix_row(const Matrices& matrices, Body body) {
  parallel_for(int64_t{matrices.count} * matrices.rows, pixel_grain(matrices.columns), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i / matrices.rows, i % matrices.rows);
  });
}

void set_lower_terms(const Matrices& gram, const Matrices& polynomial) {
  for_each_matrix_row(gram, [&](int64_t matrix, int64_t row) {
    const float* source = element_of(gram, matrix, row, 0);
    float* terms = element_of(polynomial, matrix, row, 0);
    std::transform(source, source + gram.columns, terms, [](float x) { return NewtonSchulz::lower_terms(x, false); });
    terms[row] = NewtonSchulz::lower_terms(source[row], true);
  });
}

void find_directions(const op::Update& op, const UpdateStep& step, const op::WeightMatrices& batch,
                     const Matrices& directions) {
  std::vector<double> squares(static_cast<size_t>(batch.count) * batch.rows);
  for_each_matrix_row(directions, [&](int64_t matrix, int64_t row) {
    const int64_t first = batch.offsets[matrix] + row * batch.columns;
    float* direction = element_of(directions, matrix, row, 0);
    double sum = 0;
    for (int i = 0; i < batch.columns; ++i) {
      direction[i] = muon_direction(step, op.gradients[first + i], op.second_moments[first + i]);
      sum += double{direction[i]} * direction[i];
    }
    std::fill(direction + batch.columns, direction + directions.columns, 0.F);
    squares[matrix * batch.rows + row] = sum;
  });
  std::vector<float> normalizers;
  for (auto rows = squares.begin(); rows != squares.end(); rows += batch.rows)
    normalizers.push_back(muon_normalizer(std::accumulate(rows, rows + batch.rows, 0.0)));
  for_each_matrix_row(directions, [&](int64_t matrix, int64_t row) {
    for (float& value : std::span(element_of(directions, matrix, row, 0), batch.columns))
      value = muon_normalized(value, normalizers[matrix]);
  });
}

}  // namespace

void apply_muon(const op::Update& op, const UpdateStep& step) {
  for (const op::WeightMatrices& batch : op.matrices) {
    const MuonWorkspace workspace(batch, op.workspace);
    find_directions(op, step, batch, workspace.directions);
    const Matrices orthogonal = orthogonalize(workspace, multiply_in_tiles, set_lower_terms);
    for_each_matrix_row(orthogonal, [&](int64_t matrix, int64_t row) {
      const float rate = batch.gain * muon_rate(step, is_boosted(op.boosted, batch.offsets[matrix]));
      const float* direction = element_of(orthogonal, matrix, row, 0);
      float* values = op.values + batch.offsets[matrix] + row * batch.columns;
      for (int i = 0; i < batch.columns; ++i) values[i] -= rate * direction[i];
    });
  }
}

}  // namespace yolamp::kernels::cpu
