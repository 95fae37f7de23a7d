#include <ATen/Context.h>
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/ops/empty.h>
#include <c10/core/Event.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <cusolver_common.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <map>
#include <mutex>

#include "core/text.h"
#include "cuda/cuda.h"
#include "cuda/status.h"

namespace laplace::detail::cuda {
namespace {

/// CUDA writes 12.8 as 12080.
std::string release_text(int version) {
  return text("{}.{}", version / 1000, version % 1000 / 10);
}

/// The newest CUDA that the driver runs, or 0 with no driver.
int driver_version() {
  int version = 0;
  return cudaDriverGetVersion(&version) == cudaSuccess ? version : 0;
}

struct Census {
  int count = 0;
  std::optional<std::string> obstacle;
};

Census take_census() {
  int count = 0;
  const auto status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) {
    return {count, std::nullopt};
  }
  static_cast<void>(cudaGetLastError());
  if (driver_version() == 0) {
    return {0, "this host has no NVIDIA driver"};
  }
  if (status == cudaErrorInsufficientDriver) {
    return {0, text("the NVIDIA driver runs CUDA {} at most, and this build needs {}", release_text(driver_version()),
                    release_text(CUDART_VERSION))};
  }
  if (status != cudaSuccess && status != cudaErrorNoDevice) {
    return {0, text("CUDA cannot start: {}", cudaGetErrorString(status))};
  }
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return {0, visible == nullptr ? "this host has no GPU"
                                : text("no GPU is visible with CUDA_VISIBLE_DEVICES set to '{}'", visible)};
}

const Census& census() {
  static const auto taken = take_census();
  return taken;
}

/// The stream for copies to `device`. It never changes, because LibTorch's allocator reuses a block only on the stream
/// that it was first taken for.
c10::cuda::CUDAStream upload_stream(c10::DeviceIndex device) {
  static std::mutex mutex;
  static std::map<c10::DeviceIndex, c10::cuda::CUDAStream> streams;
  const std::lock_guard lock(mutex);
  if (!streams.contains(device)) {
    streams.emplace(device, c10::cuda::getStreamFromPool(/*isHighPriority=*/false, device));
  }
  return streams.at(device);
}

}  // namespace

std::optional<std::string> obstacle() {
  return census().obstacle;
}

int device_count() {
  return census().count;
}

std::string versions() {
  const auto release_of = [](auto get_property, std::string_view call) {
    int major = 0;
    int minor = 0;
    check(get_property(MAJOR_VERSION, &major), call);
    check(get_property(MINOR_VERSION, &minor), call);
    return text("{}.{}", major, minor);
  };
  return text("toolkit {}, cuBLAS {}, cuSOLVER {}, {}", release_text(CUDART_VERSION),
              release_of(cublasGetProperty, "cublasGetProperty"),
              release_of(cusolverGetProperty, "cusolverGetProperty"),
              driver_version() == 0 ? "no driver" : "a driver for " + release_text(driver_version()));
}

at::Device resolve(at::Device device) {
  at::globalContext().lazyInitDevice(at::kCUDA);
  return device.has_index() ? device : at::Device(at::kCUDA, c10::cuda::current_device());
}

std::string describe(at::Device device) {
  const auto& properties = *at::cuda::getDeviceProperties(resolve(device).index());
  return text("{}, sm_{}{}, {}", std::string(properties.name), properties.major, properties.minor,
              bytes_text(static_cast<double>(properties.totalGlobalMem)));
}

std::int64_t memory_limit(at::Device device) {
  namespace allocator = c10::cuda::CUDACachingAllocator;
  const auto index = resolve(device).index();
  const c10::cuda::CUDAGuard guard(index);
  std::size_t available = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&available, &total), "cudaMemGetInfo");
  constexpr auto all_pools = static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE);
  const auto taken = allocator::getDeviceStats(index).reserved_bytes[all_pools].current;
  const auto share = allocator::getMemoryFraction(index) * static_cast<double>(total);
  return std::min(static_cast<std::int64_t>(available) + taken, static_cast<std::int64_t>(share));
}

at::Tensor upload(const at::Tensor& tensor, at::Device device) {
  const auto target = resolve(device);
  const c10::cuda::CUDAGuard guard(target);
  // A tensor that is already pinned is staged too: its owner may refill it as soon as this returns. LibTorch's host
  // allocator keeps the staged block from reuse until the copy has run.
  const auto staged = at::empty(tensor.sizes(), tensor.options().pinned_memory(true)).copy_(tensor);

  const auto user = c10::cuda::getCurrentCUDAStream();
  const auto copier = upload_stream(target.index());
  at::Tensor result;
  {
    const c10::cuda::CUDAStreamGuard on_copier(copier);
    result = staged.to(target, staged.scalar_type(), /*non_blocking=*/true);
  }
  c10::Event copied(at::kCUDA);
  copied.record(copier);
  copied.block(user);
  // Or the next upload could take the block while the user's stream still reads it.
  result.record_stream(user);
  return result;
}

}  // namespace laplace::detail::cuda
