#include "data/readers/formats/lookalikes.h"

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "data/readers/formats/outline.h"

namespace yolamp::data {
namespace {

using Row = std::span<const double>;

enum class Vote { against, fitting, telling };

constexpr WarningType kExtraColumn{"extra_column", "label files with a column that is not understood", ""};
constexpr WarningType kNotPolygons{"not_polygons", "label files whose long rows do not look like polygons", ""};

// Rounding may put a corner this far outside the image.
constexpr double kSlack = 0.005;

Vote vote_of(bool fits, bool telling) { return !fits ? Vote::against : telling ? Vote::telling : Vote::fitting; }

bool is_whole(double number) { return number == std::floor(number); }
bool is_fraction(double number) { return number >= -kSlack && number <= 1 + kSlack; }

// These take the four numbers from column `at` on as `x y width height`.
bool is_box(Row row, size_t at) {
  return std::ranges::all_of(row.subspan(at, 4), is_fraction) && row[at + 2] > 0 && row[at + 3] > 0;
}

bool is_clipped(Row row, size_t at) {
  const auto number = [&](size_t i) { return static_cast<float>(row[at + i]); };
  return is_box(row, at) && is_clipped_hard(Box::from_centre(number(0), number(1), number(2), number(3)), 1, 1);
}

bool is_inner_box(Row row, size_t at) { return is_box(row, at) && !is_clipped(row, at); }

bool is_near_first_box(Row row, size_t point) {
  return std::abs(row[point] - row[1]) <= 0.65 * row[3] && std::abs(row[point + 1] - row[2]) <= 0.65 * row[4];
}

// A polygon's second corner lies near its first, which a width and a height seldom do.
bool is_odd_polygon(Row row) {
  const auto closes = [&](size_t axis) {
    return std::abs(row[1 + axis] + row[5 + axis] - row[3 + axis] - row[7 + axis]) < 4 * kSlack;
  };
  const bool rotated_box = (row.size() == 9 || row.size() == 10) && closes(0) && closes(1);
  return !rotated_box && !is_near_first_box(row, 3);
}

// A polygon's first corner is on its edge, but a box's centre is amid its keypoints.
bool starts_amid_points(Row row, size_t dimensions) {
  std::vector<Point> points;
  for (size_t at = 5; at + 1 < row.size(); at += dimensions) {
    if (row[at] > 0 && row[at + 1] > 0)
      points.push_back({static_cast<float>(row[at]), static_cast<float>(row[at + 1])});
  }
  if (points.size() < 4) return false;
  const Box bounds = bounds_of(points);
  return std::abs(2 * row[1] - bounds.x1 - bounds.x2) < bounds.width() / 2 &&
         std::abs(2 * row[2] - bounds.y1 - bounds.y2) < bounds.height() / 2;
}

Vote vote_id_column(Row row) { return vote_of(row.size() <= 7 && is_whole(row[1]) && is_inner_box(row, 2), true); }

Vote vote_confidence_first(Row row) { return vote_of(is_fraction(row[1]) && is_inner_box(row, 2), is_clipped(row, 1)); }

Vote vote_sixth_column(Row row) { return vote_of(true, row[5] <= 0 || row[5] > 1); }

Vote vote_top_left(Row row) {
  return vote_of(is_box(row, 1) && is_fraction(row[1] + row[3]) && is_fraction(row[2] + row[4]), is_clipped(row, 1));
}

Vote vote_two_corners(Row row) {
  return vote_of(is_box(row, 1) && row[3] > row[1] && row[4] > row[2], is_clipped(row, 1));
}

Vote vote_clipped(Row row) { return vote_of(is_clipped(row, 1), true); }

Vote vote_run_together(Row row) {
  const auto repeats = [&](size_t columns) {
    bool fits = row.size() % columns == 0;
    for (size_t at = 0; fits && at < row.size(); at += columns) fits = is_whole(row[at]) && is_box(row, at + 1);
    return fits;
  };
  return vote_of(repeats(5) || repeats(6), true);
}

// Without a line break, the next row's class becomes the last digit of the height.
Vote vote_glued(Row row) {
  bool fits = row.size() % 4 == 1;
  for (size_t at = 1; fits && at < row.size(); at += 4) fits = is_inner_box(row, at);
  return vote_of(fits, fits && is_odd_polygon(row));
}

template <size_t kDimensions>
Vote vote_keypoints(Row row) {
  const size_t spare = (row.size() - 5) % kDimensions;  // one may be a confidence
  if (spare > 1 || !is_box(row, 1)) return Vote::against;
  row = row.first(row.size() - spare);
  bool near = is_inner_box(row, 1);
  bool has_flags = kDimensions == 3;
  for (size_t at = 5; at < row.size(); at += kDimensions) {
    near = near && (is_near_first_box(row, at) || (row[at] <= 0 && row[at + 1] <= 0));
    has_flags = has_flags && is_whole(row[at + 2]) && row[at + 2] >= 0 && row[at + 2] <= 2;
  }
  // Four corners have a 0 or a 1 there whenever the last one is at the image's edge.
  const bool may_be_corners = row.size() == 8 && spare == 1 && row[7] < 2;
  if (has_flags && !may_be_corners) return Vote::telling;
  // With a column to spare, pairs could be taken for triples.
  const bool fits = near && (kDimensions == 2 || spare == 0);
  return vote_of(fits, fits && (is_odd_polygon(row) || starts_amid_points(row, kDimensions)));
}

Vote vote_box_and_points(Row row) { return std::max(vote_keypoints<2>(row), vote_keypoints<3>(row)); }

Vote vote_more_columns(Row row) {
  return vote_of(row.size() <= 8 && is_inner_box(row, 1),
                 !is_fraction(row[5]) || (is_whole(row[6]) && row[6] > 0) || is_odd_polygon(row));
}

struct Lookalike {
  const WarningType* type;
  size_t least_columns, most_columns;
  Vote (*vote)(Row);
  double least_fitting;      // the share of the rows that must fit
  int enough_telling;        // this many telling rows decide, as does a third of all rows
  std::string_view message;  // may name {clipped}, {rows}, {pairs} and {triples}
  bool one_length = false;   // all long rows must have the same number of columns, as those with keypoints do
};

constexpr std::string_view kIdColumn =
    "the rows look like the six columns 'class id x y width height', as trackers write them, but the second number is "
    "read as x. Remove the id column.";

// Of those that apply to the same rows, the first that is upheld is reported.
constexpr std::array<Lookalike, kLookalikeCount> kLookalikes{{
    {&kExtraColumn, 6, 6, vote_id_column, 0, 1, kIdColumn},
    {&kExtraColumn, 6, 6, vote_confidence_first, 1, 10,
     "the rows look like the six columns 'class confidence x y width height', but the second number is read as x. "
     "Remove that column."},
    {&kExtraColumn, 6, 6, vote_sixth_column, 0, 1,
     "the last of the six columns is ignored, but is no confidence. If it is an angle of rotation, write each box as "
     "'class' and its four corners. If it is a track's id, the boxes are right."},
    {&kClippedBoxes, 5, 6, vote_top_left, 1, 10,
     "{clipped} of the split's {rows} boxes are clipped by over a tenth. x and y look like the top-left corner, but "
     "are read as the centre. Add half the width to x, and half the height to y."},
    {&kClippedBoxes, 5, 6, vote_two_corners, 1, 10,
     "{clipped} of the split's {rows} boxes are clipped by over a tenth. The rows look like two corners, 'class x1 y1 "
     "x2 y2', but are read as 'class x y width height' about the centre. Convert them."},
    {&kClippedBoxes, 5, 6, vote_clipped, 0, INT_MAX,
     "{clipped} of the split's {rows} boxes are clipped by over a tenth. Check that x and y are the centre, and not a "
     "corner."},
    {&kNotPolygons, 7, SIZE_MAX, vote_id_column, 0.9, 10, kIdColumn},
    {&kNotPolygons, 7, SIZE_MAX, vote_run_together, 0, 10,
     "several rows look run together on one line, but a line is read as one polygon. Put each box on a line of its "
     "own."},
    {&kNotPolygons, 7, SIZE_MAX, vote_keypoints<3>, 0.9, 10,
     "the rows look like a box and keypoints with their visibility, but are read as polygons. Add 'kpt_shape: "
     "[{triples}, 3]' to the data YAML.",
     true},
    {&kNotPolygons, 7, SIZE_MAX, vote_keypoints<2>, 0.9, 10,
     "the rows look like a box and keypoints, but are read as polygons. Add 'kpt_shape: [{pairs}, 2]' to the data "
     "YAML.",
     true},
    {&kNotPolygons, 7, SIZE_MAX, vote_box_and_points, 0.9, 10,
     "the rows look like a box and then some points, but are read as polygons. If the points are a polygon, remove "
     "the box. If they are keypoints, give every row the same number of them."},
    {&kNotPolygons, 7, SIZE_MAX, vote_more_columns, 1, 10,
     "the rows look like a box and more columns, such as a confidence, a track's id or an angle, but are read as "
     "triangles. Keep only 'class x y width height'."},
    {&kNotPolygons, 7, SIZE_MAX, vote_glued, 1, 10,
     "several rows look run together with nothing between them, but a line is read as one polygon. End each row with a "
     "line break."},
}};

bool applies(const Lookalike& lookalike, Row row) {
  return row.size() >= lookalike.least_columns && row.size() <= lookalike.most_columns;
}

std::string message_of(const Lookalike& lookalike, const RowEvidence::Votes& votes, int columns) {
  return fmt::format(fmt::runtime(lookalike.message), fmt::arg("clipped", with_commas(votes.telling)),
                     fmt::arg("rows", with_commas(votes.rows)), fmt::arg("pairs", (columns - 5) / 2),
                     fmt::arg("triples", (columns - 5) / 3));
}

}  // namespace

void RowEvidence::add(std::span<const double> row) {
  for (size_t i = 0; i < kLookalikes.size(); ++i) {
    if (!applies(kLookalikes[i], row)) continue;
    const Vote vote = kLookalikes[i].vote(row);
    ++votes[i].rows;
    votes[i].fitting += vote != Vote::against ? 1 : 0;
    votes[i].telling += vote == Vote::telling ? 1 : 0;
  }
  if (row.size() > 6) {
    shortest_row = std::min(shortest_row, static_cast<int>(row.size()));
    longest_row = std::max(longest_row, static_cast<int>(row.size()));
  }
  confidences += row.size() % 2 == 0 ? 1 : 0;
}

void RowEvidence::add(const RowEvidence& other) {
  for (size_t i = 0; i < votes.size(); ++i) {
    votes[i].rows += other.votes[i].rows;
    votes[i].fitting += other.votes[i].fitting;
    votes[i].telling += other.votes[i].telling;
  }
  shortest_row = std::min(shortest_row, other.shortest_row);
  longest_row = std::max(longest_row, other.longest_row);
  confidences += other.confidences;
}

std::vector<Suspicion> judge_rows(const RowEvidence& split) {
  std::vector<Suspicion> suspicions;
  size_t judged_columns = 0;
  for (size_t i = 0; i < kLookalikes.size(); ++i) {
    const Lookalike& lookalike = kLookalikes[i];
    const auto& [rows, fitting, telling] = split.votes[i];
    // Four telling rows outweigh one that does not fit, so that a few odd rows hide nothing.
    const bool upheld = telling > 0 && fitting + telling / 4.0 >= lookalike.least_fitting * rows &&
                        (!lookalike.one_length || split.shortest_row == split.longest_row) &&
                        telling >= std::min((rows + 2) / 3, lookalike.enough_telling);
    if (!upheld || lookalike.most_columns == judged_columns) continue;
    suspicions.push_back(
        {lookalike.type, message_of(lookalike, split.votes[i], split.longest_row), i, lookalike.one_length});
    judged_columns = lookalike.most_columns;
  }
  return suspicions;
}

std::string explain_columns(std::span<const double> row) {
  for (const Lookalike& lookalike : kLookalikes) {
    // A sixth column is not read, so it cannot be what is wrong.
    if (lookalike.vote != vote_sixth_column && applies(lookalike, row) && lookalike.vote(row) == Vote::telling)
      return message_of(lookalike, {}, static_cast<int>(row.size()));
  }
  return "";
}

}  // namespace yolamp::data
