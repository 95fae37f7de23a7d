#pragma once

#include <cstdint>

#include "cpu/register_tile.h"

/// The general matrix product of the CPU kernels. It usually reads its left operand in place, and can write its result
/// without clearing it first. Eigen's product repacks both operands and only adds, which for a batch's thin or shallow
/// products takes a third of the time.
namespace laplace::detail::cpu::LAPLACE_ISA {

/// Whether a product overwrites its result or adds to it.
enum class Write { set, add };

/// Computes one register tile, `target` = or += left · right. The rows of `right` start `stride` elements apart, and
/// must be readable up to a whole number of SIMD vectors.
template <typename T, int rows, int packets>
[[gnu::noinline]] void product_tile(const Matrix<T>& target, const Matrix<const T>& left, const T* right,
                                    std::int64_t stride, Write write) {
  T* const first = target.data;
  const auto step = target.row_stride;
  RegisterTile<T, rows, packets> tile;
  tile.for_each([&](Packet<T>& sum, int i, std::int64_t j) {
    sum = Packet<T>{};
    __builtin_prefetch(first + (i * step) + j);
  });
  tile.add_product(left, right, stride);

  const auto whole = target.columns / lanes<T> * lanes<T>;
  T rest[rows][lanes<T>];
  tile.for_each([&](const Packet<T>& sum, int i, std::int64_t j) {
    if (T* const place = first + (i * step) + j; j < (packets - 1) * lanes<T> || j < whole) {
      store(place, write == Write::add ? sum + load(place) : sum);
    } else {
      store(rest[i], sum);
    }
  });
  for (int i = 0; i < rows && whole < target.columns; ++i) {
    for (auto j = whole; j < target.columns; ++j) {
      T& place = first[(i * step) + j];
      place = write == Write::add ? place + rest[i][j - whole] : rest[i][j - whole];
    }
  }
}

/// Computes result = a · b, or += a · b, in blocks that fit the cache. Each block of b is packed into panels of
/// panel_width columns, and multiplied by strips of a's rows, one RegisterTile at a time.
template <typename T>
class PanelProduct {
 public:
  /// With Part::lower, SIMD vectors of the result that lie wholly above the diagonal are skipped.
  PanelProduct(Matrix<T> result, Matrix<const T> a, Matrix<const T> b, Part part)
      : result_(result),
        a_(a),
        b_(b),
        part_(part),
        depth_(even_share(a.columns, packs_left() ? 256 : 512)),
        width_(lesser(block_bytes / std::int64_t{sizeof(T)} / depth_, b.columns + panel - 1) / panel * panel),
        right_(depth_ * width_),
        left_(packs_left() ? depth_ * strip : 0) {}

  void run(Write write) {
    for (std::int64_t column = 0; column < b_.columns; column += width_) {
      for (std::int64_t k = 0; k < a_.columns; k += depth_) {
        const auto right = block_of(b_, k, column, depth_, width_);
        for (std::int64_t j = 0; j < right.columns; j += panel) {
          if (!is_read_in_place(right, j)) {
            pack_rows(right_.data() + (j * depth_), panel, block_of(right, 0, j, depth_, panel));
          }
        }
        for (auto row = part_ == Part::lower ? column : 0; row < a_.rows; row += strip) {
          run_strip(row, column, left_strip(row, k), right, k == 0 ? write : Write::add);
        }
      }
    }
  }

 private:
  static constexpr std::int64_t panel = panel_width<T>;
  static constexpr std::int64_t strip = 48;               // rows: whole tiles, and whole packets
  static constexpr std::int64_t block_bytes = 256 << 10;  // of panels, which stay in the second cache

  /// The size of each part when `total` is cut into the fewest equal parts of at most `most`.
  static std::int64_t even_share(std::int64_t total, std::int64_t most) {
    const auto parts = (total + most - 1) / most;
    return (total + parts - 1) / parts;
  }

  /// Whether to copy strips of `a` first. With a large column stride, each step of a tile would read another cache
  /// line, and those lines often compete for one cache set.
  [[nodiscard]] bool packs_left() const { return a_.column_stride > strip; }

  /// Whether the panel of `right` at `column` is used without packing, which does not pay when `a` has few rows.
  [[nodiscard]] bool is_read_in_place(Matrix<const T> right, std::int64_t column) const {
    return a_.rows <= 3 * tile_rows && right.column_stride == 1 && column + panel <= right.columns;
  }

  Matrix<const T> left_strip(std::int64_t row, std::int64_t k) {
    const auto rows = block_of(a_, row, k, strip, depth_);
    if (!packs_left()) {
      return rows;
    }
    copy_rows(left_.data(), strip, transpose_of(rows));
    return {left_.data(), rows.rows, rows.columns, 1, strip};
  }

  void run_strip(std::int64_t row, std::int64_t column, Matrix<const T> left, Matrix<const T> right, Write write) {
    for (std::int64_t i = 0; i < left.rows; i += tile_rows) {
      const auto rows = block_of(left, i, 0, tile_rows, depth_);
      const auto reach = packets_for<T>(row + i + rows.rows - column) * lanes<T>;
      const auto end = part_ == Part::lower ? lesser(right.columns, reach) : right.columns;
      for (std::int64_t j = 0; j < end; j += panel) {
        const auto target = block_of(result_, row + i, column + j, rows.rows, lesser(panel, end - j));
        const bool in_place = is_read_in_place(right, j);
        const T* const values = in_place ? right.data + j : right_.data() + (j * depth_);
        with_tile_size(target.rows, packets_for<T>(target.columns), [&]<int height, int packets>() {
          product_tile<T, height, packets>(target, rows, values, in_place ? right.row_stride : panel, write);
        });
      }
    }
  }

  Matrix<T> result_;
  Matrix<const T> a_;
  Matrix<const T> b_;
  Part part_;
  std::int64_t depth_;  ///< The length of a block along the summed axis.
  std::int64_t width_;  ///< The columns of b in a block.
  Buffer<T> right_;
  Buffer<T> left_;
};

}  // namespace laplace::detail::cpu::LAPLACE_ISA
