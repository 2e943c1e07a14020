#include "tests/kernels/ops/reference/anchor_loss.h"

#include <algorithm>
#include <array>
#include <map>
#include <numbers>
#include <optional>

namespace yolamp::testing {
namespace {

using namespace kernels;

// What the few dozen fp32 operations behind one term or one derivative may cost, relative to their operands.
constexpr double kTermError = 32 * kUlp;

using CentredBox = std::array<double, 4>;  // centre and size, in cells

double squash(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return std::max(x, 0.) + std::log1p(std::exp(-std::abs(x))); }
double square(double x) { return x * x; }

// The bound spans both one-sided slopes, so either passes where the function has a corner.
template <class Function>
Expected derivative(Function function, double x) {
  constexpr double kStep = 4e-6;
  const double ahead = function(x + kStep);
  const double behind = function(x - kStep);
  const double slope = (ahead - behind) / (2 * kStep);
  return {slope, std::abs(ahead + behind - 2 * function(x)) / kStep + kTermError * std::abs(slope) + 1e-12};
}

struct CentredCiou {
  double value, aspect_weight;
};

CentredCiou centred_ciou(const CentredBox& a, const CentredBox& b, std::optional<double> fixed_weight = {}) {
  double intersection = 1;
  double diagonal = 1e-7;
  double distance = 0;
  for (const int axis : {0, 1}) {
    const auto [first_low, last_low] = std::minmax({a[axis] - a[axis + 2] / 2, b[axis] - b[axis + 2] / 2});
    const auto [first_high, last_high] = std::minmax({a[axis] + a[axis + 2] / 2, b[axis] + b[axis + 2] / 2});
    intersection *= std::max(first_high - last_low, 0.);
    diagonal += square(last_high - first_low);
    distance += square(a[axis] - b[axis]);
  }
  const double iou = intersection / (a[2] * a[3] + b[2] * b[3] - intersection + 1e-7);
  const double aspect = square(2 / std::numbers::pi * (std::atan(b[2] / b[3]) - std::atan(a[2] / a[3])));
  const double weight = fixed_weight.value_or(aspect / (1 - iou + aspect + 1e-7));
  return {iou - distance / diagonal - weight * aspect, weight};
}

CentredBox decode(const CentredBox& logits, AnchorSize anchor) {
  return {2 * squash(logits[0]) - 0.5, 2 * squash(logits[1]) - 0.5, square(2 * squash(logits[2])) * anchor.w,
          square(2 * squash(logits[3])) * anchor.h};
}

struct Match {
  size_t slot;
  AnchorSize anchor;
  CentredBox box;  // from the corner of the slot's cell
  int class_id;
};

// Along one axis: the steps, in half cells, from a centre to each neighbour that it also claims.
std::vector<double> neighbours(double centre, int cells) {
  std::vector<double> steps;
  if (centre > 1 && std::fmod(centre, 1) < 0.5) steps.push_back(-0.5);
  if (cells - centre > 1 && std::fmod(cells - centre, 1) < 0.5) steps.push_back(0.5);
  return steps;
}

std::vector<Match> assign(const LossProblem& problem, const HeadLevel& level) {
  const Shape grid = level.shape;
  std::vector<Match> matches;
  for (int image = 0; image < grid.n; ++image) {
    for (const auto& [class_id, share, angle] : problem.targets[image]) {
      const CentredBox box{double{share.x} * grid.w, double{share.y} * grid.h, double{share.w} * grid.w,
                           double{share.h} * grid.h};
      std::vector<std::array<double, 2>> points{{box[0], box[1]}};
      for (const double step : neighbours(box[0], grid.w)) points.push_back({box[0] + step, box[1]});
      for (const double step : neighbours(box[1], grid.h)) points.push_back({box[0], box[1] + step});
      for (int a = 0; a < std::ssize(level.anchors); ++a) {
        const AnchorSize anchor = level.anchors[a];
        const double misfit = std::max({box[2] / anchor.w, anchor.w / box[2], box[3] / anchor.h, anchor.h / box[3]});
        if (misfit >= problem.settings.anchor_ratio) continue;
        for (const auto& point : points) {
          const int x = std::min(static_cast<int>(point[0]), grid.w - 1);
          const int y = std::min(static_cast<int>(point[1]), grid.h - 1);
          matches.push_back(
              {problem.slot(level, image, a, y, x), anchor, {box[0] - x, box[1] - y, box[2], box[3]}, class_id});
        }
      }
    }
  }
  return matches;
}

// Adds one level's share to the three terms, and builds its gradient.
class LevelLoss {
 public:
  LevelLoss(const LossProblem& problem, const HeadLevel& level, Expectation& terms)
      : problem_(problem), settings_(problem.settings), level_(level), terms_(terms), gradient_(level.logits.size()) {}

  Expectation run(const std::vector<Match>& matches) && {
    const auto count = static_cast<double>(matches.size());
    for (const Match& match : matches) {
      add_box(match, settings_.box_gain / count);
      if (problem_.classes > 1) add_classes(match, settings_.class_gain / count / problem_.classes);
    }
    add_objectness();
    return std::move(gradient_);
  }

 private:
  void add_term(int term, double weight, double value, double error) {
    terms_[term].value += weight * value;
    terms_[term].error += weight * error;
  }

  void add_slope(size_t logit, double weight, Expected slope) {
    const double factor = weight * level_.shape.n * problem_.loss_scale;
    gradient_[logit] = gradient_[logit] + factor * slope;
  }

  void add_box(const Match& match, double weight) {
    CentredBox logits;
    std::copy_n(&level_.logits[match.slot], 4, logits.begin());
    const CentredCiou overlap = centred_ciou(decode(logits, match.anchor), match.box);
    add_term(0, weight, 1 - overlap.value, kTermError);
    for (int i = 0; i < 4; ++i) {
      const auto loss = [&](double logit) {
        CentredBox moved = logits;
        moved[i] = logit;
        return 1 - centred_ciou(decode(moved, match.anchor), match.box, overlap.aspect_weight).value;
      };
      add_slope(match.slot + i, weight, derivative(loss, logits[i]) + Expected(0, kTermError));
    }
    double& best = best_overlap_[match.slot];  // starts at 0
    best = std::max(best, overlap.value);
  }

  void add_cross_entropy(int term, size_t logit, double weight, double truth, double positive_weight) {
    const auto loss = [&](double x) {
      const double plain = positive_weight * truth * softplus(-x) + (1 - truth) * softplus(x);
      if (settings_.focal_gamma == 0) return plain;
      const double wrongness = truth * squash(-x) + (1 - truth) * squash(x);
      return (0.25 * truth + 0.75 * (1 - truth)) * std::pow(wrongness, settings_.focal_gamma) * plain;
    };
    const double x = level_.logits[logit];
    const double value = loss(x);
    // Against a truth of 0 nothing cancels, so the error is relative. Otherwise it is not.
    const double absolute = truth > 0 ? kTermError * std::max(positive_weight, 1.) : 0;
    add_term(term, weight, value, kTermError * value + absolute * (1 + std::abs(x)));
    add_slope(logit, weight, derivative(loss, x) + Expected(0, absolute));
  }

  void add_classes(const Match& match, double weight) {
    for (int c = 0; c < problem_.classes; ++c) {
      const double truth = (c == match.class_id ? 1. - settings_.label_smoothing : 0) + settings_.label_smoothing / 2.;
      add_cross_entropy(2, match.slot + 5 + c, weight, truth, settings_.class_positive_weight);
    }
  }

  void add_objectness() {
    const int64_t anchors = std::ssize(level_.anchors);
    const double weight =
        double{settings_.objectness_gain} * level_.balance / static_cast<double>(level_.shape.pixels() * anchors);
    for (int64_t pixel = 0; pixel < level_.shape.pixels(); ++pixel) {
      for (int64_t a = 0; a < anchors; ++a) {
        const size_t slot = pixel * level_.shape.c + a * (5 + problem_.classes);
        const auto found = best_overlap_.find(slot);
        add_cross_entropy(1, slot + 4, weight, found == best_overlap_.end() ? 0 : found->second,
                          settings_.objectness_positive_weight);
      }
    }
  }

  const LossProblem& problem_;
  const LossSettings& settings_;
  const HeadLevel& level_;
  Expectation& terms_;
  Expectation gradient_;
  std::map<size_t, double> best_overlap_;
};

void append_prediction(const LossProblem& problem, const HeadLevel& level, const float* logits, AnchorSize anchor,
                       int y, int x, Expectation& rows) {
  const Expected width = 2 * logistic(logits[2]);
  const Expected height = 2 * logistic(logits[3]);
  rows.insert(rows.end(),
              {(2 * logistic(logits[0]) - 0.5 + x) * level.stride, (2 * logistic(logits[1]) - 0.5 + y) * level.stride,
               width * width * anchor.w * level.stride, height * height * anchor.h * level.stride});
  for (int i = 4; i < 5 + problem.classes; ++i) rows.push_back(logistic(logits[i]));
}

}  // namespace

ExpectedLoss reference_loss(const LossProblem& problem) {
  ExpectedLoss loss{.terms = Expectation(3)};
  for (const HeadLevel& level : problem.levels) {
    const std::vector<Match> matches = assign(problem, level);
    loss.matches += static_cast<int>(matches.size());
    loss.gradients.push_back(LevelLoss(problem, level, loss.terms).run(matches));
  }
  return loss;
}

Expectation reference_predictions(const LossProblem& problem) {
  Expectation rows;
  for (int image = 0; image < std::ssize(problem.targets); ++image) {
    for (const HeadLevel& level : problem.levels) {
      for (int a = 0; a < std::ssize(level.anchors); ++a) {
        for (int cell = 0; cell < level.shape.h * level.shape.w; ++cell) {
          const int y = cell / level.shape.w;
          const int x = cell % level.shape.w;
          append_prediction(problem, level, &level.logits[problem.slot(level, image, a, y, x)], level.anchors[a], y, x,
                            rows);
        }
      }
    }
  }
  return rows;
}

}  // namespace yolamp::testing
