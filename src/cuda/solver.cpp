#include "cuda/solver.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <cusolverDn.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <string_view>
#include <vector>

#include "core/text.h"
#include "cuda/status.h"

namespace laplace::detail::cuda {
namespace {

/// cuSOLVER reads by columns, so our lower triangle is its upper one, and its results come transposed.
constexpr auto our_lower = CUBLAS_FILL_MODE_UPPER;
constexpr auto with_vectors = CUSOLVER_EIG_MODE_VECTOR;

/// One for each device. They are never destroyed, because CUDA may already have shut down when statics are.
struct SolverHandle {
  std::mutex mutex;
  cusolverDnHandle_t handle = nullptr;
  cusolverDnParams_t params = nullptr;
};

SolverHandle& solver_handle(at::Device device) {
  static std::array<SolverHandle, C10_COMPILE_TIME_MAX_GPUS> handles;
  return handles.at(static_cast<std::size_t>(device.index()));
}

struct Workspace {
  void* device = nullptr;
  std::size_t device_bytes = 0;
  void* host = nullptr;
  std::size_t host_bytes = 0;
};

/// Sole use of cuSOLVER on a tensor's device and LibTorch's current stream there.
class Solver {
 public:
  explicit Solver(const at::Tensor& like)
      : guard_(like.device()), shared_(solver_handle(like.device())), lock_(shared_.mutex), options_(like.options()) {
    if (shared_.handle == nullptr) {
      cusolverDnHandle_t handle = nullptr;
      check(cusolverDnCreate(&handle), "cusolverDnCreate");
      shared_.handle = handle;
    }
    if (shared_.params == nullptr) {
      cusolverDnParams_t params = nullptr;
      check(cusolverDnCreateParams(&params), "cusolverDnCreateParams");
      shared_.params = params;
    }
    check(cusolverDnSetStream(shared_.handle, c10::cuda::getCurrentCUDAStream().stream()), "cusolverDnSetStream");
  }

  [[nodiscard]] cusolverDnHandle_t handle() const { return shared_.handle; }
  [[nodiscard]] cusolverDnParams_t params() const { return shared_.params; }
  [[nodiscard]] cudaDataType type() const { return options_.dtype() == at::kFloat ? CUDA_R_32F : CUDA_R_64F; }

  /// Calls `solve(work, info)` with the memory that `work` asks for, and waits. False if any of the `matrices` failed.
  template <typename Solve>
  bool run(std::string_view call, Workspace work, std::int64_t matrices, const Solve& solve) const {
    const auto on_device = at::empty({static_cast<std::int64_t>(work.device_bytes)}, options_.dtype(at::kByte));
    std::vector<std::byte> on_host(work.host_bytes);
    work.device = on_device.data_ptr();
    work.host = on_host.data();
    const auto infos = at::zeros({matrices}, options_.dtype(at::kInt));
    const auto status = solve(work, infos.data_ptr<int>());
    // The copy waits for the stream, which may use `on_host` until then, even after a failure.
    const auto results = infos.cpu();
    check(status, call);
    const auto* first = results.const_data_ptr<int>();
    const auto [least, greatest] = std::minmax_element(first, first + matrices);
    if (*least < 0) {
      fail(ErrorCode::internal, "{} refused its argument number {}", call, -*least);
    }
    return *greatest == 0;
  }

 private:
  c10::cuda::CUDAGuard guard_;
  SolverHandle& shared_;
  std::lock_guard<std::mutex> lock_;
  at::TensorOptions options_;
};

/// Overwrites each of `matrices` [batch, d, d] with its eigenvectors, in rows.
bool solve_together(const Solver& solver, const at::Tensor& matrices, const at::Tensor& values) {
  const auto count = matrices.size(0);
  const auto side = matrices.size(1);
  const auto type = solver.type();
  Workspace sizes;
  check(cusolverDnXsyevBatched_bufferSize(solver.handle(), solver.params(), with_vectors, our_lower, side, type,
                                          matrices.data_ptr(), side, type, values.data_ptr(), type, &sizes.device_bytes,
                                          &sizes.host_bytes, count),
        "cusolverDnXsyevBatched_bufferSize");
  return solver.run("cusolverDnXsyevBatched", sizes, count, [&](const Workspace& work, int* info) {
    return cusolverDnXsyevBatched(solver.handle(), solver.params(), with_vectors, our_lower, side, type,
                                  matrices.data_ptr(), side, type, values.data_ptr(), type, work.device,
                                  work.device_bytes, work.host, work.host_bytes, info, count);
  });
}

/// Overwrites `matrix` [1, d, d] with its eigenvectors, in rows, by cuSOLVER's solver for a single matrix.
bool solve_alone(const Solver& solver, const at::Tensor& matrix, const at::Tensor& values) {
  const auto side = matrix.size(1);
  const auto type = solver.type();
  Workspace sizes;
  check(cusolverDnXsyevd_bufferSize(solver.handle(), solver.params(), with_vectors, our_lower, side, type,
                                    matrix.data_ptr(), side, type, values.data_ptr(), type, &sizes.device_bytes,
                                    &sizes.host_bytes),
        "cusolverDnXsyevd_bufferSize");
  return solver.run("cusolverDnXsyevd", sizes, 1, [&](const Workspace& work, int* info) {
    return cusolverDnXsyevd(solver.handle(), solver.params(), with_vectors, our_lower, side, type, matrix.data_ptr(),
                            side, type, values.data_ptr(), type, work.device, work.device_bytes, work.host,
                            work.host_bytes, info);
  });
}

}  // namespace

std::optional<Eigenpairs> eigh(const at::Tensor& lowers) {
  const Solver solver(lowers);
  const auto side = lowers.size(1);
  const auto vectors = lowers.clone(at::MemoryFormat::Contiguous);
  const auto values = at::empty({lowers.size(0), side}, lowers.options());
  // The batched routine takes at most INT32_MAX elements, and workspace for each matrix.
  const auto step = std::clamp<std::int64_t>(INT32_MAX / side / side, 1, 256);
  for (std::int64_t first = 0; first < lowers.size(0); first += step) {
    const auto part = vectors.slice(0, first, first + step);
    const auto solve = part.size(0) > 1 ? solve_together : solve_alone;
    if (!solve(solver, part, values.slice(0, first, first + step))) {
      return std::nullopt;
    }
  }
  return Eigenpairs{values, vectors.mT()};
}

std::optional<at::Tensor> cholesky(const at::Tensor& lower) {
  const Solver solver(lower);
  const auto side = lower.size(0);
  const auto type = solver.type();
  const auto factor = lower.clone(at::MemoryFormat::Contiguous);
  Workspace sizes;
  check(cusolverDnXpotrf_bufferSize(solver.handle(), solver.params(), our_lower, side, type, factor.data_ptr(), side,
                                    type, &sizes.device_bytes, &sizes.host_bytes),
        "cusolverDnXpotrf_bufferSize");
  const bool is_positive = solver.run("cusolverDnXpotrf", sizes, 1, [&](const Workspace& work, int* info) {
    return cusolverDnXpotrf(solver.handle(), solver.params(), our_lower, side, type, factor.data_ptr(), side, type,
                            work.device, work.device_bytes, work.host, work.host_bytes, info);
  });
  return is_positive ? std::optional(factor.tril_()) : std::nullopt;
}

}  // namespace laplace::detail::cuda
