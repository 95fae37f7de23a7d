#pragma once

#include <Eigen/Core>
#include <cstdint>

#include "cpu/kernels.h"
#include "cpu/packet.h"

/// The micro-kernel under the CPU's matrix products and convolution: a small tile of the result that stays in SIMD
/// registers while it is summed, and the routines that pack its operands. It is compiled only as part of kernels.cpp,
/// where LAPLACE_ISA is the instruction set's name.
namespace laplace::detail::cpu::LAPLACE_ISA {

/// A tile is `tile_rows` by `tile_packets` SIMD vectors, so that its sums, one row of the right operand and a broadcast
/// scalar fit the registers.
constexpr int tile_rows = 6;
constexpr int tile_packets = packet_bytes == 64 ? 4 : 2;
/// The columns of a tile, and so of a panel: a packed strip of the right operand.
template <typename T>
constexpr std::int64_t panel_width = tile_packets * lanes<T>;

/// Whether a product needs its whole result, or only the lower triangle.
enum class Part { whole, lower };

/// Scratch memory, uninitialised and aligned for SIMD loads.
template <typename T>
using Buffer = Eigen::Array<T, Eigen::Dynamic, 1>;

/// Stands in for std::min, of which the linker would keep one copy for all instruction sets.
constexpr std::int64_t lesser(std::int64_t a, std::int64_t b) {
  return a < b ? a : b;
}

template <typename T>
constexpr std::int64_t packets_for(std::int64_t elements) {
  return (elements + lanes<T> - 1) / lanes<T>;
}

/// A block of a product's result, `rows` by `packets` SIMD vectors, held in registers.
template <typename T, int rows, int packets>
struct RegisterTile {
  Packet<T> sums[rows][packets];

  /// Calls `use(sum, row, column)` for each packet, unrolled so that the sums stay in registers.
  template <typename Use>
  [[gnu::always_inline]] void for_each(const Use& use) {
#pragma GCC unroll 6
    for (int i = 0; i < rows; ++i) {
#pragma GCC unroll 4
      for (int j = 0; j < packets; ++j) {
        use(sums[i][j], i, j * lanes<T>);
      }
    }
  }

  /// sums += left · right, where the rows of `right` are `stride` apart.
  [[gnu::always_inline]] void add_product(Matrix<const T> left, const T* right, std::int64_t stride) {
    const T* column = left.data;
    for (auto k = left.columns; k > 0; --k, column += left.column_stride, right += stride) {
      Packet<T> row[packets];
#pragma GCC unroll 4
      for (int j = 0; j < packets; ++j) {
        row[j] = load(right + (j * lanes<T>));
      }
#pragma GCC unroll 6
      for (int i = 0; i < rows; ++i) {
        const T factor = column[i * left.row_stride];
#pragma GCC unroll 4
        for (int j = 0; j < packets; ++j) {
          sums[i][j] += factor * row[j];
        }
      }
    }
  }
};

/// Calls `use.operator()<rows, packets>()`, turning run-time sizes into template arguments. Sizes above the largest
/// tile's are capped.
template <int most_rows = tile_rows, int most_packets = tile_packets, typename Use>
void with_tile_size(std::int64_t rows, std::int64_t packets, const Use& use) {
  if constexpr (most_rows > 1) {
    if (rows < most_rows) {
      return with_tile_size<most_rows - 1, most_packets>(rows, packets, use);
    }
  }
  if constexpr (most_packets > 1) {
    if (packets < most_packets) {
      return with_tile_size<most_rows, most_packets - 1>(rows, packets, use);
    }
  }
  use.template operator()<most_rows, most_packets>();
}

/// Copies the rows of `from` to `to`, where they start `stride` elements apart. A row's last SIMD vector overlaps the
/// one before it if it would not be full, so nothing is written past the row's end.
template <typename T>
[[gnu::flatten]] void copy_rows(T* to, std::int64_t stride, Matrix<const T> from) {
  constexpr auto side = lanes<T>;
  if (from.columns < side || (from.column_stride != 1 && from.rows < side)) {
    for (std::int64_t i = 0; i < from.rows; ++i) {
      for (std::int64_t j = 0; j < from.columns; ++j) {
        to[(i * stride) + j] = from.data[(i * from.row_stride) + (j * from.column_stride)];
      }
    }
  } else if (from.column_stride == 1) {
    for (std::int64_t i = 0; i < from.rows; ++i) {
      for (std::int64_t next = 0; next < from.columns; next += side) {
        const auto j = lesser(next, from.columns - side);
        store(to + (i * stride) + j, load(from.data + (i * from.row_stride) + j));
      }
    }
  } else {
    for (std::int64_t next_column = 0; next_column < from.columns; next_column += side) {
      const auto j = lesser(next_column, from.columns - side);
      for (std::int64_t next_row = 0; next_row < from.rows; next_row += side) {
        const auto i = lesser(next_row, from.rows - side);
        Packet<T> block[side];
#pragma GCC unroll 16
        for (int line = 0; line < side; ++line) {
          block[line] = load(from.data + ((j + line) * from.column_stride) + i);
        }
        transpose<T>(block);
#pragma GCC unroll 16
        for (int line = 0; line < side; ++line) {
          store(to + ((i + line) * stride) + j, block[line]);
        }
      }
    }
  }
}

/// Copies the rows of `from` to `to`, `stride` elements apart, and pads each with zeros to a whole number of SIMD
/// vectors.
template <typename T>
void pack_rows(T* to, std::int64_t stride, Matrix<const T> from) {
  if (const auto odd = from.columns % lanes<T>; odd > 0) {
    for (std::int64_t i = 0; i < from.rows; ++i) {
      store(to + (i * stride) + from.columns - odd, Packet<T>{});
    }
  }
  copy_rows(to, stride, from);
}

/// The block of x that starts at (`row`, `column`), with `rows` by `columns` elements, or fewer at x's edge.
template <typename T>
Matrix<T> block_of(Matrix<T> x, std::int64_t row, std::int64_t column, std::int64_t rows, std::int64_t columns) {
  return {x.data + (row * x.row_stride) + (column * x.column_stride), lesser(rows, x.rows - row),
          lesser(columns, x.columns - column), x.row_stride, x.column_stride};
}

template <typename T>
Matrix<T> transpose_of(Matrix<T> x) {
  return {x.data, x.columns, x.rows, x.column_stride, x.row_stride};
}

}  // namespace laplace::detail::cpu::LAPLACE_ISA
