#pragma once

#include <cstdint>

#include "cpu/register_tile.h"

/// A matrix product computed as tiles of dot products. It suits a narrow result whose operands are both contiguous
/// along the summed axis, as a convolution's are. PanelProduct would spend longer repacking those than multiplying
/// them.
namespace laplace::detail::cpu::LAPLACE_ISA {

/// A list of contiguous vectors that start `stride` elements apart.
template <typename T>
struct Vectors {
  const T* data;
  std::int64_t stride;
};

/// The rows and columns of a tile, chosen so that its sums, a SIMD vector for each row and one more fit the registers.
constexpr int tile_side = EIGEN_ARCH_DEFAULT_NUMBER_OF_REGISTERS >= 32 ? 5 : 3;

/// Whether dot tiles suit a product with this smaller side of the result and this length of the summed axis. Each
/// element ends in a sum across SIMD lanes, which only a long dot product pays for.
template <typename T>
bool suits_dot_tiles(std::int64_t narrow_side, std::int64_t depth) {
  return depth >= 2 * lanes<T> && narrow_side * lanes<T> <= 2 * depth + 8 * lanes<T> && narrow_side <= 64;
}

/// dots[i][j] = a[i] · b[j], over `depth` elements. `depth` must be at least lanes<T>.
template <typename T>
void dot_tile(T (&dots)[tile_side][tile_side], const T* (&a)[tile_side], const T* (&b)[tile_side], std::int64_t depth) {
  Packet<T> sums[tile_side][tile_side] = {};
  const auto add = [&](const auto& load) __attribute__((always_inline)) {
    Packet<T> left[tile_side];
#pragma GCC unroll 5
    for (int i = 0; i < tile_side; ++i) {
      left[i] = load(a[i]);
    }
#pragma GCC unroll 5
    for (int j = 0; j < tile_side; ++j) {
      const auto right = load(b[j]);
#pragma GCC unroll 5
      for (int i = 0; i < tile_side; ++i) {
        sums[i][j] = simd::pmadd(left[i], right, sums[i][j]);
      }
    }
  };
  // What does not fill a packet comes first, with zeros in the other lanes.
  const auto odd = depth % lanes<T>;
  if (odd > 0) {
    const auto mask = simd::pcmp_lt(simd::plset<Packet<T>>(0), simd::pset1<Packet<T>>(static_cast<T>(odd)));
    add([&](const T* x) { return simd::pand(mask, simd::ploadu<Packet<T>>(x)); });
  }
  for (auto t = odd; t < depth; t += lanes<T>) {
    add([&](const T* x) { return simd::ploadu<Packet<T>>(x + t); });
  }
#pragma GCC unroll 5
  for (int i = 0; i < tile_side; ++i) {
#pragma GCC unroll 5
    for (int j = 0; j < tile_side; ++j) {
      dots[i][j] = simd::predux(sums[i][j]);
    }
  }
}

/// sum[i, j] += a[i] · b[j]. For Part::lower, tiles above the diagonal are left out.
template <typename T>
void add_dot_tiles(Matrix<T> sum, Vectors<T> a, Vectors<T> b, std::int64_t depth, Part part) {
  // A tile that hangs over the edge repeats the last vector, and those results are dropped.
  const auto point = [](const T*(&starts)[tile_side], Vectors<T> x, std::int64_t first, std::int64_t count) {
    for (int i = 0; i < tile_side; ++i) {
      starts[i] = x.data + (first + i < count ? first + i : count - 1) * x.stride;
    }
  };
  // Short enough for a tile's operands to stay in the first cache.
  constexpr std::int64_t run = 4096 / sizeof(T);
  for (std::int64_t done = 0; done < depth;) {
    const auto length = depth - done < 2 * run ? depth - done : run;
    const T* left[tile_side];
    const T* right[tile_side];
    for (std::int64_t row = 0; row < sum.rows; row += tile_side) {
      point(left, {a.data + done, a.stride}, row, sum.rows);
      for (std::int64_t column = 0; column < (part == Part::lower ? row + 1 : sum.columns); column += tile_side) {
        point(right, {b.data + done, b.stride}, column, sum.columns);
        T dots[tile_side][tile_side];
        dot_tile(dots, left, right, length);
        for (int i = 0; i < tile_side && row + i < sum.rows; ++i) {
          for (int j = 0; j < tile_side && column + j < sum.columns; ++j) {
            sum.data[(row + i) * sum.row_stride + column + j] += dots[i][j];
          }
        }
      }
    }
    done += length;
  }
}

}  // namespace laplace::detail::cpu::LAPLACE_ISA
