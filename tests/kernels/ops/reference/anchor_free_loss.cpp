#include "tests/kernels/ops/reference/anchor_free_loss.h"

#include <algorithm>
#include <numbers>
#include <numeric>
#include <optional>

namespace yolamp::testing {
namespace {

using namespace kernels;

using Doubles = std::vector<double>;

struct Box {
  double x1, y1, x2, y2;

  double width() const { return x2 - x1; }
  double height() const { return y2 - y1; }
  Box over(double divisor) const { return {x1 / divisor, y1 / divisor, x2 / divisor, y2 / divisor}; }
};

// One cell of one image.
struct GridCell {
  size_t level;
  size_t box_start, score_start;
  double x, y, stride;  // in pixels
  Doubles boxes, scores;
};

std::vector<GridCell> sites_of(const AnchorFreeProblem& problem, size_t image) {
  std::vector<GridCell> sites;
  for (size_t index = 0; index < problem.levels.size(); ++index) {
    const AnchorFreeLogits& level = problem.levels[index];
    for (int y = 0; y < level.box_shape.h; ++y) {
      for (int x = 0; x < level.box_shape.w; ++x) {
        const size_t pixel = (image * level.box_shape.h + y) * level.box_shape.w + x;
        const float* boxes = &level.boxes[pixel * level.box_shape.c];
        const float* scores = &level.scores[pixel * level.score_shape.c];
        sites.push_back({index, pixel * level.box_shape.c, pixel * level.score_shape.c, (x + 0.5) * level.stride,
                         (y + 0.5) * level.stride, level.stride,
                         Doubles(boxes, boxes + std::ptrdiff_t{4} * problem.bins),
                         Doubles(scores, scores + problem.classes)});
      }
    }
  }
  return sites;
}

Doubles side_probabilities(const GridCell& site, size_t side) {
  const size_t bins = site.boxes.size() / 4;
  Doubles shares(bins);
  for (size_t i = 0; i < bins; ++i) shares[i] = std::exp(site.boxes[side * bins + i]);
  const double total = std::accumulate(shares.begin(), shares.end(), 0.);
  for (double& share : shares) share /= total;
  return shares;
}

// In pixels.
double side_distance(const GridCell& site, size_t side) {
  if (site.boxes.size() == 4) return site.boxes[side] * site.stride;
  double mean = 0;
  double bin = 0;
  for (const double share : side_probabilities(site, side)) mean += share * bin++;
  return mean * site.stride;
}

Box predicted_box(const GridCell& site) {
  return {site.x - side_distance(site, 0), site.y - side_distance(site, 1), site.x + side_distance(site, 2),
          site.y + side_distance(site, 3)};
}

struct Ciou {
  double value, aspect_weight;
};

Ciou ciou(const Box& a, const Box& b, std::optional<double> aspect_weight = {}) {
  constexpr double kEpsilon = 1e-7;
  const double shared = std::max(0., std::min(a.x2, b.x2) - std::max(a.x1, b.x1)) *
                        std::max(0., std::min(a.y2, b.y2) - std::max(a.y1, b.y1));
  const double iou = shared / (a.width() * a.height() + b.width() * b.height() - shared + kEpsilon);
  const double diagonal =
      std::hypot(std::max(a.x2, b.x2) - std::min(a.x1, b.x1), std::max(a.y2, b.y2) - std::min(a.y1, b.y1));
  const double apart = std::hypot(a.x1 + a.x2 - b.x1 - b.x2, a.y1 + a.y2 - b.y1 - b.y2) / 2;
  const double turn = std::atan(a.width() / (a.height() + kEpsilon)) - std::atan(b.width() / (b.height() + kEpsilon));
  const double aspect = std::pow(turn * 2 / std::numbers::pi, 2);
  const double weight = aspect_weight.value_or(aspect / (aspect + 1 - iou + kEpsilon));
  return {iou - apart * apart / (diagonal * diagonal + kEpsilon) - weight * aspect, weight};
}

double image_width(const AnchorFreeProblem& problem) {
  return 1. * problem.levels[0].box_shape.w * problem.levels[0].stride;
}
double image_height(const AnchorFreeProblem& problem) {
  return 1. * problem.levels[0].box_shape.h * problem.levels[0].stride;
}

Box true_box(const AnchorFreeProblem& problem, const Target& target) {
  const CentreBox& box = target.box;
  return {(box.x - box.w / 2.) * image_width(problem), (box.y - box.h / 2.) * image_height(problem),
          (box.x + box.w / 2.) * image_width(problem), (box.y + box.h / 2.) * image_height(problem)};
}

bool within_reach(const AnchorFreeProblem& problem, const Box& box, const GridCell& site) {
  const double least = problem.levels[problem.levels.size() > 1 ? 1 : 0].stride;
  const auto along = [&](double low, double high, double point) {
    const bool exempt = problem.settings.small_box_level == 0 && high - low >= problem.levels[0].stride;
    const double size = exempt ? high - low : std::max(high - low, least);
    return std::abs(point - (low + high) / 2) < size / 2;
  };
  return box.x1 + box.y1 + box.x2 + box.y2 > 0 && along(box.x1, box.x2, site.x) && along(box.y1, box.y2, site.y);
}

// Each table has an entry for every pair of a target and a cell.
struct Tables {
  std::vector<Doubles> overlap, alignment;
  std::vector<std::vector<size_t>> claimants;  // by site
};

Tables make_tables(const AnchorFreeProblem& problem, const std::vector<Target>& targets,
                   const std::vector<GridCell>& sites) {
  std::vector<Box> predicted(sites.size());
  std::ranges::transform(sites, predicted.begin(), predicted_box);
  Tables tables;
  tables.claimants.resize(sites.size());
  for (size_t target = 0; target < targets.size(); ++target) {
    Doubles& overlap = tables.overlap.emplace_back(sites.size());
    Doubles& alignment = tables.alignment.emplace_back(sites.size());
    const Box box = true_box(problem, targets[target]);
    for (size_t i = 0; i < sites.size(); ++i) {
      if (!within_reach(problem, box, sites[i])) continue;
      overlap[i] = std::max(0., ciou(predicted[i], box).value);
      alignment[i] = std::pow(overlap[i], 6) / std::sqrt(1 + std::exp(-sites[i].scores[targets[target].class_id]));
    }
    Doubles left = alignment;
    for (int claim = 0; claim < (problem.one_to_one ? 7 : 10); ++claim) {
      const auto best = std::ranges::max_element(left);
      if (*best > 0) tables.claimants[best - left.begin()].push_back(target);
      *best = 0;
    }
  }
  return tables;
}

struct Assigned {
  GridCell site;
  Target target{};
  double score = 0;
};

std::vector<Assigned> assign(const AnchorFreeProblem& problem, size_t image, ExpectedAnchorFreeLoss& counts) {
  const std::vector<Target>& targets = problem.targets[image];
  const std::vector<GridCell> sites = sites_of(problem, image);
  const Tables tables = make_tables(problem, targets, sites);
  std::vector<Assigned> result;
  std::vector<std::vector<size_t>> won(targets.size());
  for (size_t i = 0; i < sites.size(); ++i) {
    result.push_back({sites[i]});
    const std::vector<size_t>& claimants = tables.claimants[i];
    if (claimants.empty()) continue;
    size_t owner = claimants[0];
    if (claimants.size() > 1) {
      owner = std::ranges::max_element(tables.overlap, {}, [&](const Doubles& row) { return row[i]; }) -
              tables.overlap.begin();
      ++counts.contested;
      counts.taken_unclaimed += std::ranges::count(claimants, owner) == 0 ? 1 : 0;
    }
    won[owner].push_back(i);
  }
  for (size_t target = 0; target < targets.size(); ++target) {
    if (won[target].empty()) continue;
    const auto alignment = [&](size_t i) { return tables.alignment[target][i]; };
    const auto overlap = [&](size_t i) { return tables.overlap[target][i]; };
    const size_t best = std::ranges::max(won[target], {}, alignment);
    if (problem.one_to_one) won[target] = {best};
    const double best_overlap = overlap(std::ranges::max(won[target], {}, overlap));
    for (const size_t i : won[target]) {
      result[i].target = targets[target];
      result[i].score = alignment(i) * best_overlap / (alignment(best) + 1e-9);
      ++counts.matches;
    }
  }
  return result;
}

double distance_loss(const AnchorFreeProblem& problem, const GridCell& site, const Box& box) {
  const double wanted[] = {site.x - box.x1, site.y - box.y1, box.x2 - site.x, box.y2 - site.y};
  double sum = 0;
  for (size_t side = 0; side < 4; ++side) {
    if (problem.bins == 1) {
      sum += std::abs(side_distance(site, side) - wanted[side]) /
             (side % 2 == 0 ? image_width(problem) : image_height(problem));
      continue;
    }
    const Doubles shares = side_probabilities(site, side);
    const double place = std::clamp(wanted[side] / site.stride, 0., problem.bins - 1.01);
    const auto below = static_cast<size_t>(place);
    sum -= std::lerp(std::log(shares[below]), std::log(shares[below + 1]), place - std::floor(place));
  }
  return sum / 4;
}

template <class Function>
double slope_at(double& x, Function function) {
  constexpr double kStep = 1e-6;
  const double start = x;
  x = start + kStep;
  const double above = function();
  x = start - kStep;
  const double below = function();
  x = start;
  return (above - below) / (2 * kStep);
}

// A score has the sixth power of an overlap in it, and so about ten times its absolute error, which is some 1e-6.
Expected gradient_near(double value, double unit) { return {value * unit, (1e-4 * std::abs(value) + 1e-5) * unit}; }

}  // namespace

ExpectedAnchorFreeLoss reference_loss(const AnchorFreeProblem& problem) {
  ExpectedAnchorFreeLoss expected;
  for (const AnchorFreeLogits& level : problem.levels) {
    expected.grad_boxes.emplace_back(level.boxes.size());
    expected.grad_scores.emplace_back(level.scores.size());
  }
  std::vector<Assigned> cells;
  for (size_t image = 0; image < problem.targets.size(); ++image) {
    std::ranges::move(assign(problem, image, expected), std::back_inserter(cells));
  }
  double score_sum = 0;
  for (const Assigned& cell : cells) score_sum += cell.score;
  const double divisor = std::max(score_sum, 1.);
  const double unit = static_cast<double>(problem.targets.size()) * problem.weight * problem.loss_scale / divisor;

  const LossSettings& gains = problem.settings;
  double terms[kDetectionTerms] = {};
  for (Assigned& cell : cells) {
    GridCell& site = cell.site;
    for (int id = 0; id < problem.classes; ++id) {
      const double truth = id == cell.target.class_id ? cell.score : 0;
      double& logit = site.scores[id];
      const double gain = gains.class_gain * (problem.class_weights.empty() ? 1. : problem.class_weights[id]);
      const auto entropy = [&] {
        return gain * (truth * std::log1p(std::exp(-logit)) + (1 - truth) * std::log1p(std::exp(logit)));
      };
      terms[2] += entropy();
      const double slope = slope_at(logit, entropy);
      expected.grad_scores[site.level][site.score_start + id] =
          truth > 0 ? gradient_near(slope, unit) : Expected(slope * unit, (1e-5 * slope + 1e-20) * unit);
    }
    if (cell.score == 0) continue;
    const Box box = true_box(problem, cell.target);
    const auto overlap = [&](std::optional<double> aspect_weight) {
      return ciou(predicted_box(site).over(site.stride), box.over(site.stride), aspect_weight);
    };
    const double aspect_weight = overlap({}).aspect_weight;
    const auto box_term = [&] { return gains.box_gain * cell.score * (1 - overlap(aspect_weight).value); };
    const auto distance_term = [&] { return gains.distance_gain * cell.score * distance_loss(problem, site, box); };
    terms[0] += box_term();
    terms[1] += distance_term();
    for (size_t i = 0; i < site.boxes.size(); ++i) {
      expected.grad_boxes[site.level][site.box_start + i] =
          gradient_near(slope_at(site.boxes[i], [&] { return box_term() + distance_term(); }), unit);
    }
  }
  for (const double term : terms) expected.terms.emplace_back(term / divisor, 2e-5 * term / divisor);
  return expected;
}

Expectation reference_predictions(const AnchorFreeProblem& problem) {
  Expectation rows;
  for (size_t image = 0; image < problem.targets.size(); ++image) {
    for (const GridCell& site : sites_of(problem, image)) {
      const Box box = predicted_box(site);
      for (const double value : {(box.x1 + box.x2) / 2, (box.y1 + box.y2) / 2, box.width(), box.height()}) {
        rows.emplace_back(value, 8 * kUlp * (std::abs(value) + problem.bins * site.stride));
      }
      rows.emplace_back(1);
      for (const double logit : site.scores) rows.push_back(logistic(logit));
    }
  }
  return rows;
}

}  // namespace yolamp::testing
