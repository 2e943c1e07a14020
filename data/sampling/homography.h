#pragma once

#include <array>
#include <cstddef>

namespace yolamp::data {

// A projective map of the plane. `a * b` applies b first.
struct Homography {
  std::array<double, 9> m{1, 0, 0, 0, 1, 0, 0, 0, 1};  // row-major

  struct Point {
    double x, y;
    bool in_front;  // false if a perspective sends the point beyond the horizon
  };

  static Homography translation(double x, double y) { return {{1, 0, x, 0, 1, y, 0, 0, 1}}; }
  static Homography scaling(double x, double y) { return {{x, 0, 0, 0, y, 0, 0, 0, 1}}; }

  Point operator()(double x, double y) const {
    const double depth = m[6] * x + m[7] * y + m[8];
    return {(m[0] * x + m[1] * y + m[2]) / depth, (m[3] * x + m[4] * y + m[5]) / depth, depth > 0};
  }

  Homography operator*(const Homography& other) const {
    Homography product{{}};
    for (size_t i = 0; i < 9; ++i) {
      for (size_t k = 0; k < 3; ++k) product.m[i] += m[i / 3 * 3 + k] * other.m[k * 3 + i % 3];
    }
    return product;
  }

  double cofactor(size_t row, size_t column) const {
    const auto at = [&](size_t down, size_t across) { return m[(row + down) % 3 * 3 + (column + across) % 3]; };
    return at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1);
  }
  // It is negative for a map that mirrors.
  double determinant() const { return m[0] * cofactor(0, 0) + m[1] * cofactor(0, 1) + m[2] * cofactor(0, 2); }

  // The result is not finite if the map has no inverse.
  Homography inverse() const {
    const double divisor = determinant();
    Homography result;
    for (size_t i = 0; i < 9; ++i) result.m[i] = cofactor(i % 3, i / 3) / divisor;
    return result;
  }
};

}  // namespace yolamp::data
