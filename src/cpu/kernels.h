#pragma once

#include <cstdint>

/// The interface to the CPU kernels: single-threaded arithmetic on raw memory, which kernels.cpp compiles once for each
/// instruction set. Headers such as gram.h and matmul.h split a job among threads and call these kernels.
///
/// This header must define no functions: the linker would keep one copy of each, which might be compiled for an
/// instruction set that the processor lacks.
namespace laplace::detail::cpu {

/// A view of a matrix that it does not own. Strides are in elements, and one of the two is 1.
template <typename T>
struct Matrix {
  T* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

/// One product in a convolution's sum, along one axis: a kernel position and the input position that it multiplies.
/// Adding the offsets of a term of each axis gives flat indices into the kernel and the image.
struct StencilTerm {
  std::int64_t weight;
  std::int64_t input;
};

/// Which products make up each coordinate along one axis of a convolution's result: coordinate i, below `size`, sums
/// terms[starts[i]] up to, but not including, terms[starts[i + 1]]. Products with padding are not listed.
struct StencilAxis {
  std::int64_t size;
  const std::int64_t* starts;
  const StencilTerm* terms;
};

/// A 2-D convolution as Kernels::apply_stencil takes it, with stride, padding and dilation resolved into lists of
/// terms.
template <typename T>
struct Stencil {
  std::int64_t input_channels;
  std::int64_t output_channels;
  std::int64_t input_positions;  ///< Height × width of an input image.
  StencilAxis axes[2];           ///< Height, then width.
  const T* weights;              ///< [kernel positions, input channels, output channels].
  const T* bias;                 ///< [output channels].
};

/// The kernels of one instruction set, for one element type. Each `result` or `sum` that is a matrix must have a column
/// stride of 1.
template <typename T>
struct Kernels {
  /// result = a·b.
  void (*multiply)(Matrix<T> result, Matrix<const T> a, Matrix<const T> b);
  /// sum += a·b.
  void (*add_product)(Matrix<T> sum, Matrix<const T> a, Matrix<const T> b);
  /// Adds xᵀx to the lower triangle of `sum`. Elements above the diagonal may change too.
  void (*add_gram)(Matrix<T> sum, Matrix<const T> x);
  /// sum[j] += Σ over i of x[i, j]².
  void (*add_squares)(T* sum, Matrix<const T> x);
  /// sum[i] += Σ over j of weights[j] · x[i, j]², for x with a column stride of 1.
  void (*add_weighted_squares)(T* sum, Matrix<const T> x, const T* weights);
  /// squares[i] = x[i]². It may work in place.
  void (*square)(T* squares, const T* x, std::int64_t count);
  /// result[i, j] = x[i, j] · Σ over k of u[k, j] v[k, j]. All column strides are 1, and `result` has x's row stride.
  void (*scale_by_dots)(T* result, Matrix<const T> x, Matrix<const T> u, Matrix<const T> v);
  /// Copies the rows of x to `result`, where they start `stride` elements apart.
  void (*copy_rows)(T* result, std::int64_t stride, Matrix<const T> x);
  /// Convolves contiguous `images` [count, input channels, positions] into [count, output channels, positions].
  void (*apply_stencil)(T* results, const T* images, std::int64_t count, const Stencil<T>& stencil);
};

struct KernelSet {
  Kernels<float> float32;
  Kernels<double> float64;
};

namespace avx512 {
extern const KernelSet kernels;
}
namespace avx2 {
extern const KernelSet kernels;
}
namespace baseline {
extern const KernelSet kernels;
}

}  // namespace laplace::detail::cpu
