#pragma once

#include <initializer_list>

#include "kernels/gpu/vendor.h"

// How an op's work is spread over the GPU, and the checks of what its kernels assume.
namespace yolamp::kernels::gpu {

constexpr int kBlockThreads = 256;  // at most
constexpr int kPackBytes = 16;      // a pack is the values that one vector load or store moves

// Blocks per multiprocessor. A reduction takes fewer, since each one leaves partial results to add up.
constexpr int kMapBlocks = 8;
constexpr int kReduceBlocks = 4;

struct Grid {
  dim3 blocks;
  dim3 threads;
};

inline int blocks_of(const Grid& grid) { return static_cast<int>(grid.blocks.x * grid.blocks.y); }

// For kernels that stride over `items` along x. It has at least one block.
Grid flat_grid(const Stream& stream, int64_t items, int blocks_per_multiprocessor = kMapBlocks);

// For kernels in which a thread stays in one of `columns` (x) and strides over pixels (y), and so holds its channels'
// parameters in registers. Neighbouring threads touch neighbouring memory, however few the columns are. A strip is the
// pixels that one row of blocks handles.
Grid pixel_grid(const Stream& stream, int64_t pixels, int columns, int blocks_per_multiprocessor = kMapBlocks);
// The same, with a column for each 16 bytes of a pixel.
Grid pixel_grid(const Stream& stream, const Tensor& tensor, int blocks_per_multiprocessor = kMapBlocks);

// Requires that each tensor that is present has the shape and dtype of the first, and can be read 16 bytes at a time.
void require_alike(std::initializer_list<Tensor> tensors);
// Calls require() of common/error.h, so that .cu files need not include fmt.
void require_that(bool condition, const char* invariant);

}  // namespace yolamp::kernels::gpu
