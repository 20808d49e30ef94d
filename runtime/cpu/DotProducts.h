//===- DotProducts.h - A product of rows with rows --------------*- C++ -*-===//

#ifndef OSLO_RUNTIME_CPU_DOTPRODUCTS_H
#define OSLO_RUNTIME_CPU_DOTPRODUCTS_H

#include "runtime/cpu/Simd.h"

namespace oslo::runtime::cpu::OSLO_ISA {

using Quad = float __attribute__((vector_size(16)));

/// In each four lanes, the sums of `a`'s pairs and then of `b`'s.
template <int... Lane>
inline Floats addPairs(Floats a, Floats b,
                       std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(
             a, b, (Lane / 4 * 4 + Lane % 2 * 2 + (Lane & 2 ? kLanes : 0))...) +
         __builtin_shufflevector(
             a, b,
             (Lane / 4 * 4 + Lane % 2 * 2 + (Lane & 2 ? kLanes : 0) + 1)...);
}

/// The sum of each of four vectors.
inline Quad sumLanes(const Floats *vectors) {
  constexpr auto kAll = std::make_integer_sequence<int, kLanes>{};
  Floats sums = addPairs(addPairs(vectors[0], vectors[1], kAll),
                         addPairs(vectors[2], vectors[3], kAll), kAll);
  Quad total{};
  unroll<kLanes / 4>([&](auto part) {
    constexpr int kFirst = 4 * part;
    Quad quad = __builtin_shufflevector(sums, sums, kFirst, kFirst + 1,
                                        kFirst + 2, kFirst + 3);
    total = part == 0 ? quad : total + quad;
  });
  return total;
}

template <int64_t Stride, int Rows, int Others>
[[gnu::always_inline]] inline void addDotTile(Matrix<float> c, const float *a,
                                              const float *b, int64_t length) {
  Floats sums[Rows][4] = {};
  for (int64_t at = 0; at < length; at += kLanes) {
    Floats rows[Rows];
    unroll<Rows>([&](auto i) { rows[i] = load(a + i * Stride + at); });
    unroll<Others>([&](auto j) {
      Floats other = load(b + j * Stride + at);
      unroll<Rows>([&](auto i) { sums[i][j] += rows[i] * other; });
    });
  }
  unroll<Rows>([&](auto i) {
    Quad total = sumLanes(sums[i]);
    unroll<Others>([&](auto j) { c[i][j] += total[int(j)]; });
  });
}

/// c[i][j] += the dot product of row i of `a` and row j of `b`. Those lie
/// `Stride` apart, and end in zeros up to a whole vector. Each element of a
/// tile is a vector of sums, so nothing is transposed.
template <int64_t Stride>
[[gnu::noinline]] void addDotProducts(Matrix<float> c, const float *a,
                                      int64_t rows, const float *b,
                                      int64_t others, int64_t length) {
  forEachTile<3>(rows, [&](int64_t i, auto height) {
    forEachTile<4>(others, [&](int64_t j, auto width) {
      addDotTile<Stride, decltype(height)::value, decltype(width)::value>(
          c.from(i, j), a + i * Stride, b + j * Stride, length);
    });
  });
}

} // namespace oslo::runtime::cpu::OSLO_ISA

#endif // OSLO_RUNTIME_CPU_DOTPRODUCTS_H
