#pragma once

#include "tir/expr.h"

namespace heddle::tir {

/// A quotient of two indices that is not rounded. The denominator is positive.
struct Fraction {
  Expr numerator;
  Expr denominator = 1;

  Expr floor() const { return floor_div(numerator, denominator); }
  Expr ceil() const { return ceil_div(numerator, denominator); }
};

inline Fraction operator-(const Fraction& a) { return {-a.numerator, a.denominator}; }
inline Fraction operator+(const Fraction& a, const Fraction& b) {
  return {a.numerator * b.denominator + b.numerator * a.denominator, a.denominator * b.denominator};
}
inline Fraction operator-(const Fraction& a, const Fraction& b) { return a + -b; }
inline Fraction operator*(const Fraction& a, const Fraction& b) {
  return {a.numerator * b.numerator, a.denominator * b.denominator};
}
/// `b` must be positive.
inline Fraction operator/(const Fraction& a, const Fraction& b) {
  return a * Fraction{b.denominator, b.numerator};
}

}  // namespace heddle::tir
