// Compiled once for each instruction set, with LAPLACE_ISA as its name. The build also renames the namespace Eigen, so
// that no template is compiled for two sets under one symbol.
#include "cpu/kernels.h"

#include <Eigen/Core>

#include "cpu/panel_product.h"
#include "cpu/stencil.h"

namespace laplace::detail::cpu::LAPLACE_ISA {
namespace {

template <typename T>
using ByRows = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
template <typename T>
using ByColumns = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor>;
template <typename T>
using Vector = Eigen::Matrix<T, Eigen::Dynamic, 1>;
template <typename T>
using Run = Eigen::Map<const Buffer<T>>;
template <typename Plain>
using View = Eigen::Map<Plain, Eigen::Unaligned, Eigen::OuterStride<>>;

template <typename T>
View<ByRows<T>> view_of(Matrix<T> sum) {
  return {sum.data, sum.rows, sum.columns, Eigen::OuterStride<>(sum.row_stride)};
}

/// Calls `use` with x as a row-major or a column-major Eigen map, since Eigen must know the order at compile time.
template <typename T, typename Use>
void with_view_of(Matrix<const T> x, const Use& use) {
  if (x.column_stride == 1) {
    use(View<const ByRows<T>>(x.data, x.rows, x.columns, Eigen::OuterStride<>(x.row_stride)));
  } else {
    use(View<const ByColumns<T>>(x.data, x.rows, x.columns, Eigen::OuterStride<>(x.column_stride)));
  }
}

/// sum += x·vector, where both vectors are single columns.
template <typename T>
void add_times_vector(Matrix<T> sum, Matrix<const T> x, Matrix<const T> vector) {
  using Step = Eigen::InnerStride<>;
  Eigen::Map<Vector<T>, Eigen::Unaligned, Step> target(sum.data, sum.rows, Step(sum.row_stride));
  const Eigen::Map<const Vector<T>, Eigen::Unaligned, Step> factors(vector.data, vector.rows, Step(vector.row_stride));
  with_view_of(x, [&](const auto& matrix) { target.noalias() += matrix * factors; });
}

template <typename T, Write write>
void product(Matrix<T> result, Matrix<const T> a, Matrix<const T> b) {
  if (result.rows > 1 && result.columns > 1) {
    PanelProduct<T>(result, a, b, Part::whole).run(write);
    return;
  }
  if (write == Write::set) {
    view_of(result).setZero();
  }
  if (result.columns == 1) {
    add_times_vector(result, a, b);
  } else {
    add_times_vector(transpose_of(result), transpose_of(b), transpose_of(a));
  }
}

template <typename T>
void add_gram(Matrix<T> sum, Matrix<const T> x) {
  PanelProduct<T>(sum, transpose_of(x), x, Part::lower).run(Write::add);
}

template <typename T>
void add_squares(T* sum, Matrix<const T> x) {
  if (x.column_stride == 1) {
    for (std::int64_t i = 0; i < x.rows; ++i) {
      Eigen::Map<Buffer<T>>(sum, x.columns) += Run<T>(x.data + i * x.row_stride, x.columns).square();
    }
  } else {
    for (std::int64_t j = 0; j < x.columns; ++j) {
      sum[j] += Run<T>(x.data + j * x.column_stride, x.rows).square().sum();
    }
  }
}

template <typename T>
void add_weighted_squares(T* sum, Matrix<const T> x, const T* weights) {
  for (std::int64_t i = 0; i < x.rows; ++i) {
    sum[i] += (Run<T>(x.data + i * x.row_stride, x.columns).square() * Run<T>(weights, x.columns)).sum();
  }
}

template <typename T>
void square(T* squares, const T* x, std::int64_t count) {
  Eigen::Map<Buffer<T>>(squares, count) = Run<T>(x, count).square();
}

/// scale_by_dots for `width` columns from `first`.
template <typename T, int width>
[[gnu::flatten]] void scale_columns(T* result, const Matrix<const T>& x, const Matrix<const T>& u,
                                    const Matrix<const T>& v, std::int64_t first) {
  using Columns = Eigen::Array<T, width, 1>;
  const auto row = [first](const Matrix<const T>& matrix, std::int64_t i) {
    return Eigen::Map<const Columns>(matrix.data + (i * matrix.row_stride) + first);
  };
  Columns dots = Columns::Zero();
  for (std::int64_t k = 0; k < u.rows; ++k) {
    dots += row(u, k) * row(v, k);
  }
  for (std::int64_t i = 0; i < x.rows; ++i) {
    Eigen::Map<Columns>(result + (i * x.row_stride) + first) = dots * row(x, i);
  }
}

template <typename T>
void scale_by_dots(T* result, Matrix<const T> x, Matrix<const T> u, Matrix<const T> v) {
  constexpr auto width = 4 * lanes<T>;
  for (std::int64_t next = 0; next < x.columns;) {
    if (x.columns >= width) {
      scale_columns<T, width>(result, x, u, v, lesser(next, x.columns - width));
      next += width;
    } else {
      scale_columns<T, 1>(result, x, u, v, next++);
    }
  }
}

template <typename T>
constexpr Kernels<T> kernels_for{.multiply = product<T, Write::set>,
                                 .add_product = product<T, Write::add>,
                                 .add_gram = add_gram<T>,
                                 .add_squares = add_squares<T>,
                                 .add_weighted_squares = add_weighted_squares<T>,
                                 .square = square<T>,
                                 .scale_by_dots = scale_by_dots<T>,
                                 .copy_rows = copy_rows<T>,
                                 .apply_stencil = apply_stencil<T>};

}  // namespace

constinit const KernelSet kernels{.float32 = kernels_for<float>, .float64 = kernels_for<double>};

}  // namespace laplace::detail::cpu::LAPLACE_ISA
