#pragma once

#include <array>
#include <climits>
#include <span>
#include <string>
#include <vector>

#include "data/readers/problems.h"

// Other tools write rows of numbers that pass for YOLO's, but mean something else. One row seldom shows that, so a
// split is judged as a whole. A row here is its numbers, with the class first.
namespace yolamp::data {

constexpr size_t kLookalikeCount = 13;

constexpr WarningType kClippedBoxes{"clipped_boxes", "label files with boxes that are clipped hard", ""};

// How well some rows fit each of the other layouts.
struct RowEvidence {
  struct Votes {
    int rows = 0;     // that have a suitable number of columns
    int fitting = 0;  // of those, the ones that make sense in that layout
    int telling = 0;  // of those, the ones that make little sense in YOLO's
  };

  void add(std::span<const double> row);
  void add(const RowEvidence& other);

  std::array<Votes, kLookalikeCount> votes{};
  int shortest_row = INT_MAX, longest_row = 0;  // of those that are read as polygons
  int confidences = 0;                          // the rows whose last number is taken as one
};

// A layout that a split's rows look like.
struct Suspicion {
  const WarningType* type;
  std::string message;
  size_t lookalike;
  bool of_keypoints;

  bool concerns(const RowEvidence& file) const { return file.votes[lookalike].fitting > 0; }
};

std::vector<Suspicion> judge_rows(const RowEvidence& split);

// For a row that cannot be read: what its columns look like. Empty if they look like nothing else.
std::string explain_columns(std::span<const double> row);

}  // namespace yolamp::data
