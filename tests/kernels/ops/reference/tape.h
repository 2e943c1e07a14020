#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <vector>

namespace yolamp::testing {

// Reverse-mode automatic differentiation, for references that have too many inputs to take differences.
class Tape {
 public:
  struct Number {
    double value;
    int index;
  };
  struct Partial {
    int of;
    double slope;
  };

  Number input(double value) { return result(value, {}); }
  // A function's value, with its derivative by each of its operands.
  Number result(double value, std::initializer_list<Partial> partials) {
    partials_.insert(partials_.end(), partials);
    ends_.push_back(partials_.size());
    return {value, static_cast<int>(ends_.size()) - 2};
  }
  Number sum(Number a, double a_factor, Number b, double b_factor) {
    return result(a.value * a_factor + b.value * b_factor, {{a.index, a_factor}, {b.index, b_factor}});
  }
  Number product(Number a, Number b) { return result(a.value * b.value, {{a.index, b.value}, {b.index, a.value}}); }
  Number affine(std::span<const Number> weights, std::span<const Number> x, Number bias) {
    double total = bias.value;
    for (size_t i = 0; i < x.size(); ++i) {
      total += weights[i].value * x[i].value;
      partials_.push_back({weights[i].index, x[i].value});
      partials_.push_back({x[i].index, weights[i].value});
    }
    return result(total, {{bias.index, 1}});
  }

  // Ends the inputs, which are all numbers so far.
  void keep_inputs() { slopes_.resize(inputs_ = ends_.size() - 1); }
  // Adds the derivatives of `output` to the inputs' slopes, and forgets every other number.
  void differentiate(Number output) {
    slopes_.resize(ends_.size() - 1);
    slopes_[output.index] += 1;
    for (size_t index = slopes_.size(); index-- > inputs_;) {
      for (size_t i = ends_[index]; i < ends_[index + 1]; ++i)
        slopes_[partials_[i].of] += partials_[i].slope * slopes_[index];
    }
    slopes_.resize(inputs_);
    ends_.resize(inputs_ + 1);
    partials_.clear();
  }
  double slope(Number input) const { return slopes_[input.index]; }

 private:
  std::vector<Partial> partials_;
  std::vector<size_t> ends_{0};  // of each number's partials, after a 0
  std::vector<double> slopes_;
  size_t inputs_ = 0;
};

}  // namespace yolamp::testing
