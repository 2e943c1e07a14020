#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/random.h"
#include "tests/models/weights/raw.h"
#include "tests/support/support.h"

namespace yolamp::testing {

// A copy of `bytes` with a few edits, which `round` seeds.
inline std::string mutated(const std::string& bytes, int round) {
  Random random{hash_name("mutation"), static_cast<uint64_t>(round)};
  std::string mutant = bytes;
  for (int edits = 1 + random.below(3); edits > 0 && !mutant.empty(); --edits) {
    const int size = static_cast<int>(mutant.size());
    const int at = random.below(size);
    if (random.chance(0.6)) {
      mutant[at] = static_cast<char>(random.next());
    } else if (random.chance(0.5)) {
      mutant.erase(at, 1 + random.below(8));
    } else {
      mutant.insert(at, mutant.substr(random.below(size), 8));
    }
  }
  return mutant;
}

// Gives `read` copies of `bytes` with a few seeded edits each. It must succeed or throw a data error.
inline void expect_only_data_errors(const std::string& bytes, int rounds,
                                    const std::function<void(const std::string&)>& read) {
  int refused = 0;
  for (int round = 0; round < rounds; ++round) {
    try {
      read(mutated(bytes, round));
    } catch (const Error& error) {
      ASSERT_EQ(error.kind(), ErrorKind::data) << "round " << round << ": " << error.what();
      ++refused;
    }
  }
  EXPECT_GT(refused, rounds / 4);
}

}  // namespace yolamp::testing
