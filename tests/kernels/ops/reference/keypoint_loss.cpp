#include "tests/kernels/ops/reference/keypoint_loss.h"

#include <algorithm>
#include <array>
#include <numbers>
#include <numeric>

#include "tests/kernels/ops/reference/tape.h"

namespace yolamp::testing {
namespace {

using Number = Tape::Number;
using Numbers = std::vector<Number>;

// One keypoint of a matched cell.
struct MatchedKeypoint {
  size_t level, pixel;
  int image, index;
  std::array<double, 2> centre, truth;  // in cells
  double area, sigma;
  bool labelled;
  int labelled_in_object;
};

std::vector<MatchedKeypoint> matched_keypoints(const KeypointProblem& problem) {
  const int count = problem.extras.channels / problem.extras.keypoint_values;
  const KeypointLevel& finest = problem.levels[0];
  std::vector<MatchedKeypoint> all;
  for (size_t index = 0; index < problem.levels.size(); ++index) {
    const KeypointLevel& level = problem.levels[index];
    const double width = finest.shape.w * double{finest.stride} / level.stride;
    const double height = finest.shape.h * double{finest.stride} / level.stride;
    for (size_t pixel = 0; pixel < level.objects.size(); ++pixel) {
      if (level.objects[pixel] < 0) continue;
      const CentreBox& box = problem.objects[level.objects[pixel]].box;
      const auto own = std::span(problem.keypoints).subspan(static_cast<size_t>(level.objects[pixel]) * count, count);
      const auto labelled = static_cast<int>(std::ranges::count(own, 1, &TargetKeypoint::labelled));
      const auto row = static_cast<int>(pixel) / level.shape.w;
      for (int i = 0; i < count; ++i) {
        all.push_back({.level = index,
                       .pixel = pixel,
                       .image = row / level.shape.h,
                       .index = i,
                       .centre = {static_cast<int>(pixel) % level.shape.w + 0.5, row % level.shape.h + 0.5},
                       .truth = {own[i].x * width, own[i].y * height},
                       .area = box.w * width * box.h * height,
                       .sigma = own[i].sigma,
                       .labelled = own[i].labelled == 1,
                       .labelled_in_object = labelled});
      }
    }
  }
  return all;
}

// The losses of single keypoints, as functions of all logits and parameters.
class KeypointTape : public Tape {
 public:
  explicit KeypointTape(const KeypointProblem& problem) : problem_(problem) {
    const auto inputs = [&](const Floats& values) {
      Numbers numbers;
      for (const float value : values) numbers.push_back(input(value));
      return numbers;
    };
    for (const KeypointLevel& level : problem.levels) {
      logits.push_back(inputs(level.logits));
      sigmas.push_back(inputs(level.sigmas));
    }
    for (const Floats& parameter : problem.flow) flow.push_back(inputs(parameter));
    keep_inputs();
  }

  // Adds the gradient of `factor` x the loss, and returns that product.
  double add(Number loss, double factor) {
    differentiate(result(loss.value * factor, {{loss.index, factor}}));
    return loss.value * factor;
  }

  Number dissimilarity(const MatchedKeypoint& point) {
    const Number dx = miss(point, 0);
    const Number dy = miss(point, 1);
    const double spread = 2 * std::pow(2 * point.sigma, 2) * point.area;
    const Number similarity = exponential(sum(product(dx, dx), -1 / spread, product(dy, dy), -1 / spread));
    return sum(input(1), 1, similarity, -1);
  }

  Number visibility(const MatchedKeypoint& point) {
    const Number p = probability(logit(point, 2));
    const Number of_truth = point.labelled ? p : sum(input(1), 1, p, -1);
    return sum(input(0), 0, logarithm(of_truth), -1);
  }

  Number likelihood(const MatchedKeypoint& point) {
    Number loss = input(2 * std::numbers::ln2);
    Numbers residual;
    for (int axis = 0; axis < 2; ++axis) {
      const size_t at = point.pixel * problem_.levels[point.level].sigma_shape.c + size_t{2} * point.index + axis;
      Number sigma = probability(sigmas[point.level][at]);
      if (sigma.value < std::numeric_limits<float>::min()) sigma = input(std::numeric_limits<float>::min());
      const double inverse = 1 / (sigma.value + 1e-9);
      Number ratio = product(miss(point, axis), result(inverse, {{sigma.index, -inverse * inverse}}));
      if (std::abs(ratio.value) > 100) ratio = input(std::copysign(100, ratio.value));
      loss = sum(sum(loss, 1, logarithm(sigma), 2), 1, ratio, std::copysign(1, ratio.value));
      residual.push_back(ratio);
    }
    return sum(loss, 1, log_density(residual), -2);
  }

  std::vector<Numbers> logits, sigmas, flow;

 private:
  Number exponential(Number x) { return result(std::exp(x.value), {{x.index, std::exp(x.value)}}); }
  Number logarithm(Number x) { return result(std::log(x.value), {{x.index, 1 / x.value}}); }
  Number probability(Number x) {
    const double p = 1 / (1 + std::exp(-x.value));
    return result(p, {{x.index, p * (1 - p)}});
  }

  Number logit(const MatchedKeypoint& point, int value) const {
    const int channel = point.index * problem_.extras.keypoint_values + value;
    return logits[point.level][point.pixel * problem_.levels[point.level].shape.c + channel];
  }

  Number miss(const MatchedKeypoint& point, int axis) {
    const bool direct = problem_.extras.as_yolo26;
    return sum(logit(point, axis), direct ? 1 : 2,
               input(point.centre.at(axis) - (direct ? 0 : 0.5) - point.truth.at(axis)), 1);
  }

  Numbers net(size_t index, Numbers x) {
    for (size_t layer = 0; layer < 3; ++layer) {
      const Numbers& weight = flow[6 * index + 2 * layer];
      const Numbers& bias = flow[6 * index + 2 * layer + 1];
      Numbers y;
      for (size_t row = 0; row < (layer < 2 ? 64 : 2); ++row) {
        const Number z = affine(std::span(weight).subspan(row * weight.size() / bias.size()), x, bias[row]);
        y.push_back(layer < 2 ? product(z, probability(z)) : z);
      }
      x = std::move(y);
    }
    return x;
  }

  Number log_density(Numbers z) {
    Number total = input(-std::log(2 * std::numbers::pi));
    for (size_t coupling = 6; coupling-- > 0;) {
      const size_t moved = coupling % 2;
      Numbers masked = z;
      masked[moved] = input(0);
      const Number raw = net(2 * coupling, masked)[moved];
      const Number log_scale = result(-std::tanh(raw.value), {{raw.index, -std::pow(std::cosh(raw.value), -2)}});
      z[moved] = product(sum(z[moved], 1, net(2 * coupling + 1, masked)[moved], -1), exponential(log_scale));
      total = sum(total, 1, log_scale, 1);
    }
    for (const Number coordinate : z) total = sum(total, 1, product(coordinate, coordinate), -0.5);
    return total;
  }

  const KeypointProblem& problem_;
};

double person_weight(const Extras& extras, int keypoint) {
  constexpr std::array kWeights{1., 1., 1., 1., 1., 1., 1., 1.2, 1.2, 1.5, 1.5, 1., 1., 1.2, 1.2, 1.5, 1.5};
  return extras.channels == 51 && extras.keypoint_values == 3 ? kWeights.at(keypoint) : 1;
}

// A gradient is a sum with cancellation, so its error follows the size of the tensor's others too. Zeros are exact.
std::vector<Expectation> keypoint_gradients(const Tape& tape, const std::vector<Numbers>& tensors, double scale) {
  constexpr double kTolerance = 3e-5;
  std::vector<Expectation> gradients;
  for (const Numbers& tensor : tensors) {
    double squares = 0;
    int count = 0;
    for (const Number number : tensor) {
      squares += std::pow(tape.slope(number) * scale, 2);
      count += static_cast<int>(tape.slope(number) != 0);
    }
    Expectation& gradient = gradients.emplace_back();
    for (const Number number : tensor) {
      const double slope = tape.slope(number) * scale;
      gradient.emplace_back(slope, slope == 0 ? 0 : kTolerance * (std::abs(slope) + std::sqrt(squares / count)));
    }
  }
  return gradients;
}

}  // namespace

int KeypointProblem::matches() const {
  int total = 0;
  for (const KeypointLevel& level : levels)
    total += static_cast<int>(std::ssize(level.objects) - std::ranges::count(level.objects, -1));
  return total;
}

ExpectedKeypointLoss reference_loss(const KeypointProblem& problem, DType dtype) {
  const std::vector<MatchedKeypoint> points = matched_keypoints(problem);
  const LossSettings& settings = problem.settings;
  const int images = problem.levels[0].shape.n;
  ExpectedKeypointLoss expected{
      .points = static_cast<int>(std::ranges::count(points, true, &MatchedKeypoint::labelled)),
      .likelihood_sums = std::vector<double>(images)};
  KeypointTape plain(problem);
  KeypointTape learned(problem);
  std::array<double, 3> terms{};
  for (const MatchedKeypoint& point : points) {
    if (problem.extras.keypoint_values == 3)
      terms[1] += plain.add(plain.visibility(point), settings.visibility_gain / static_cast<double>(points.size()));
    if (!point.labelled) continue;
    terms[0] += plain.add(plain.dissimilarity(point),
                          double{settings.keypoint_gain} / problem.matches() / point.labelled_in_object);
    if (problem.flow.empty()) continue;
    expected.likelihood_sums[point.image] +=
        learned.add(learned.likelihood(point),
                    settings.likelihood_gain * person_weight(problem.extras, point.index) / expected.points);
  }
  terms[2] = std::max(std::accumulate(expected.likelihood_sums.begin(), expected.likelihood_sums.end(), 0.), 0.);
  for (const double term : terms) expected.terms.emplace_back(term, 1e-5 * term);

  const double scale = double{problem.weight} * problem.loss_scale * images;
  const double learned_scale = terms[2] > 0 ? scale : 0;
  expected.grad_logits = keypoint_gradients(plain, plain.logits, scale);
  expected.grad_sigmas = keypoint_gradients(learned, learned.sigmas, learned_scale);
  expected.grad_flow = keypoint_gradients(learned, learned.flow, learned_scale);
  const std::vector<Expectation> added = keypoint_gradients(learned, learned.logits, learned_scale);
  for (size_t level = 0; level < added.size(); ++level) {
    for (size_t i = 0; i < added[level].size(); ++i) {
      if (added[level][i].value == 0) continue;
      Expected& gradient = expected.grad_logits[level][i];
      const double low = round_to(dtype, gradient.value - gradient.error);
      const double high = round_to(dtype, gradient.value + gradient.error);
      gradient = Expected((low + high) / 2, (high - low) / 2) + added[level][i];
    }
  }
  return expected;
}

}  // namespace yolamp::testing
