#include "linalg/self_check.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/eye.h>
#include <c10/util/accumulate.h>

#include <optional>
#include <string_view>

#include "core/text.h"
#include "linalg/aten.h"
#include "linalg/full_precision.h"

namespace laplace::detail::linalg {
namespace {

/// Makes the same operands for any device and type, without touching the host's random state.
struct Samples {
  at::TensorOptions options;

  at::Tensor operator()(at::IntArrayRef shape) const {
    const auto values = at::arange(c10::multiply_integers(shape), at::kDouble).square_().add_(1).sin_();
    return values.to(at::kFloat).to(options).view(shape);
  }

  /// The lower triangles of positive definite matrices, with something else above them.
  [[nodiscard]] at::Tensor lowers(std::int64_t count, std::int64_t side) const {
    return (*this)({count, side, side}).add(at::eye(side, options), side + 1);
  }
};

// Each trial gives all of one routine's results. Sizes are odd, and reach each branch of the routines.

at::Tensor joined(const at::Tensor& a, const at::Tensor& b) {
  return at::cat({a.flatten(), b.flatten()});
}

at::Tensor try_matmul(const Backend& backend, const Samples& sample) {
  return joined(backend.matmul(sample({2, 37, 19}), sample({19, 21})),
                backend.matmul(sample({7, 131}), sample({9, 131}).t()));
}

at::Tensor try_add_gram(const Backend& backend, const Samples& sample) {
  const auto lower_of = [&](std::int64_t side, std::int64_t rows) {
    const auto sum = sample({side, side});
    backend.add_gram(sum, sample({2, side, rows}).mT());
    return sum.tril();
  };
  return joined(lower_of(7, 131), lower_of(131, 9));
}

at::Tensor try_add_squared_products(const Backend& backend, const Samples& sample) {
  auto sum = sample({7, 41});
  backend.add_squared_products(sum, sample({9, 3, 5, 7}), sample({9, 5, 41}));
  return sum;
}

at::Tensor try_weighted_squared_products(const Backend& backend, const Samples& sample) {
  return backend.weighted_squared_products(sample({9, 3, 5, 7}), sample({9, 5, 41}), sample({2, 7, 41}));
}

at::Tensor try_add_squares(const Backend& backend, const Samples& sample) {
  auto sum = sample({37});
  backend.add_squares(sum, sample({131, 37}));
  return sum;
}

at::Tensor try_weighted_squares(const Backend& backend, const Samples& sample) {
  return backend.weighted_squares(sample({37, 131}), sample({2, 131}));
}

at::Tensor try_squares_of_each(const Backend& backend, const Samples& sample) {
  return backend.squares_of_each(sample({3, 5, 37}));
}

at::Tensor try_weighted_squares_of_each(const Backend& backend, const Samples& sample) {
  return backend.weighted_squares_of_each(sample({3, 5, 37}), sample({3, 37}));
}

at::Tensor try_add_run_gram(const Backend& backend, const Samples& sample) {
  const auto sum = sample({13, 13});
  backend.add_run_gram(sum, sample({71, 2, 3}), sample({71, 13}), {5, 1, 7});
  return sum.tril();
}

at::Tensor try_convolve(const Backend& backend, const Samples& sample) {
  const auto weight = sample({7, 2, 3, 2});
  const auto forward = [&](std::int64_t count) {
    return backend.convolve(sample({count, 2, 5, 7}), weight, sample({7}), {.size = {3, 6}});
  };
  return joined(joined(forward(2), forward(17)),
                backend.convolve(sample({17, 7, 3, 6}), weight, sample({2}), {.size = {5, 7}, .transposed = true}));
}

at::Tensor try_eigenpairs(const Backend& backend, const Samples& sample) {
  const auto solved = [&](std::int64_t count) {
    const auto pairs = backend.eigh(sample.lowers(count, 37));
    if (!pairs) {
      fail(ErrorCode::numerical, "it did not converge");
    }
    // Eigenvectors may differ in sign; the matrix that they give back may not.
    return joined(pairs->values, pairs->vectors.mul(pairs->values.unsqueeze(1)).matmul(pairs->vectors.mT()));
  };
  return joined(solved(1), solved(3));
}

at::Tensor try_cholesky(const Backend& backend, const Samples& sample) {
  const auto lower = sample.lowers(1, 37)[0];
  const auto factor = backend.cholesky(lower);
  if (!factor || backend.cholesky(lower.neg())) {
    fail(ErrorCode::numerical, "it mistook which matrix is positive definite");
  }
  return *factor;
}

using Trial = at::Tensor (*)(const Backend&, const Samples&);

/// What is wrong with the candidate's routine, if anything.
std::optional<std::string> fault_in(Trial trial, const Backend& candidate, at::Device device) {
  const auto expected = trial(aten_backend(), {at::kDouble});
  for (const auto type : {at::kFloat, at::kDouble}) {
    try {
      const auto actual = trial(candidate, {at::device(device).dtype(type)}).cpu();
      if (actual.sizes() != expected.sizes()) {
        return text("its result has the shape {}, not {}", shape_text(actual.sizes()), shape_text(expected.sizes()));
      }
      const auto error = expected.sub(actual).norm().div(expected.norm()).item<double>();
      const double allowed = type == at::kFloat ? 5e-5 : 1e-11;
      if (!(error <= allowed)) {
        return text("its relative error in {} is {:.2g}", dtype_text(type), error);
      }
    } catch (const c10::OutOfMemoryError&) {
      throw;  // says nothing of the routine
    } catch (const std::exception& error) {
      return reason(error);
    }
  }
  return std::nullopt;
}

}  // namespace

CheckedBackend check_backend(const Backend& candidate, at::Device device) {
  const FullPrecision precision;
  CheckedBackend checked{.routines = aten_backend(), .passed = {}, .warnings = {}};
  const auto check = [&](std::string_view name, auto routine, Trial trial) {
    if (candidate.*routine == nullptr) {
      return;
    }
    if (const auto fault = fault_in(trial, candidate, device)) {
      checked.warnings.push_back(
          text("{} failed its self-check on {}, so LibTorch's is used instead: {}", name, device.str(), *fault));
    } else {
      checked.routines.*routine = candidate.*routine;
      checked.passed.emplace_back(name);
    }
  };
  check("matmul", &Backend::matmul, try_matmul);
  check("add_gram", &Backend::add_gram, try_add_gram);
  check("add_squared_products", &Backend::add_squared_products, try_add_squared_products);
  check("weighted_squared_products", &Backend::weighted_squared_products, try_weighted_squared_products);
  check("add_squares", &Backend::add_squares, try_add_squares);
  check("weighted_squares", &Backend::weighted_squares, try_weighted_squares);
  check("squares_of_each", &Backend::squares_of_each, try_squares_of_each);
  check("weighted_squares_of_each", &Backend::weighted_squares_of_each, try_weighted_squares_of_each);
  check("add_run_gram", &Backend::add_run_gram, try_add_run_gram);
  check("convolve", &Backend::convolve, try_convolve);
  check("eigh", &Backend::eigh, try_eigenpairs);
  check("cholesky", &Backend::cholesky, try_cholesky);
  return checked;
}

}  // namespace laplace::detail::linalg
