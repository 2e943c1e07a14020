#include "kernels/cpu/parallel.h"

#include <algorithm>

namespace yolamp::cpu {

void parallel_for(int64_t count, int64_t grain, const std::function<void(int64_t, int64_t)>& body) {
#pragma omp parallel for schedule(guided) if (count > grain)
  for (int64_t begin = 0; begin < count; begin += grain) body(begin, std::min(count, begin + grain));
}

}  // namespace yolamp::cpu
