#include "support/second_device.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/NativeFunctions.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>
#include <torch/library.h>
#include <torch/types.h>

#include <atomic>

namespace laplace::test {
namespace {

using torch::Tensor;

constexpr auto second_type = c10::DeviceType::PrivateUse1;
constexpr c10::DispatchKeySet second_keys(c10::DispatchKey::PrivateUse1);

struct HostBackedAllocator : c10::Allocator {
  c10::DataPtr allocate(std::size_t bytes) override {
    if (bytes > limit) {
      ++refusals;
      TORCH_CHECK_WITH(OutOfMemoryError, false, "the second device is out of memory");
    }
    void* data = c10::alloc_cpu(bytes);
    return {data, data, c10::free_cpu, c10::Device(second_type, 0)};
  }
  void copy_data(void* to, const void* from, std::size_t bytes) const override { default_copy_data(to, from, bytes); }

  std::atomic<std::size_t> limit = SIZE_MAX;
  std::atomic<int> refusals = 0;
};
HostBackedAllocator second_allocator;

struct OneDeviceGuard : c10::impl::NoOpDeviceGuardImpl<second_type> {
  [[nodiscard]] c10::Device getDevice() const override { return {second_type, 0}; }
  [[nodiscard]] c10::Device exchangeDevice(c10::Device /*device*/) const override { return getDevice(); }
  [[nodiscard]] c10::Stream getStream(c10::Device /*device*/) const noexcept override {
    return c10::Stream(c10::Stream::DEFAULT, getDevice());
  }
};

struct SecondHooks : at::PrivateUse1HooksInterface {
  [[nodiscard]] bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
};

/// The same memory as a CPU tensor.
Tensor on_host(const Tensor& tensor) {
  return tensor.is_cpu() ? tensor : at::from_blob(tensor.data_ptr(), tensor.sizes(), tensor.strides(), tensor.dtype());
}

Tensor second_empty(c10::IntArrayRef size, std::optional<c10::ScalarType> dtype, std::optional<c10::Layout> /*layout*/,
                    std::optional<c10::Device> /*device*/, std::optional<bool> /*pinned*/,
                    std::optional<c10::MemoryFormat> format) {
  return at::detail::empty_generic(size, &second_allocator, second_keys, c10::dtype_or_default(dtype), format);
}

Tensor second_empty_strided(c10::IntArrayRef size, c10::IntArrayRef strides, std::optional<c10::ScalarType> dtype,
                            std::optional<c10::Layout> /*layout*/, std::optional<c10::Device> /*device*/,
                            std::optional<bool> /*pinned*/) {
  return at::detail::empty_strided_generic(size, strides, &second_allocator, second_keys, c10::dtype_or_default(dtype));
}

const Tensor& second_resize(const Tensor& self, c10::IntArrayRef size, std::optional<c10::MemoryFormat> /*format*/) {
  if (self.sizes() != size) {
    self.unsafeGetTensorImpl()->set_sizes_contiguous(size);
    if (const auto bytes = (self.storage_offset() * self.itemsize()) + self.nbytes(); bytes > self.storage().nbytes()) {
      self.storage().set_data_ptr_noswap(second_allocator.allocate(bytes));
      self.storage().set_nbytes(bytes);
    }
  }
  return self;  // NOLINT(bugprone-return-const-ref-from-parameter): the signature of resize_
}

Tensor second_copy(const Tensor& from, const Tensor& to, bool /*non_blocking*/) {
  if (to.numel() > 0) {
    on_host(to).copy_(on_host(from));
  }
  return to;
}

Tensor second_copy_and_resize(const Tensor& from, const Tensor& to) {
  return second_copy(from, to.resize_(from.sizes()), false);
}

std::atomic<int> device_asserts = 0;

/// The lengths of packed sequences, which stay on the CPU.
bool is_for_the_host(const c10::Argument& argument) {
  return argument.name() == "batch_sizes";
}

void refuse_mixtures(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  auto declared = op.schema().arguments().begin();
  for (const auto& argument : torch::jit::last(*stack, op.schema().arguments().size())) {
    if (is_for_the_host(*declared++)) {
      TORCH_CHECK(argument.toTensor().is_cpu(), "batch_sizes should always be on the CPU");
      continue;
    }
    for (const auto& item : argument.isList() ? argument.toListRef() : c10::ArrayRef(argument)) {
      TORCH_CHECK(
          !item.isTensor() || !item.toTensor().defined() || !item.toTensor().is_cpu() || item.toTensor().dim() == 0,
          op.schema().name(), " expected all tensors to be on the same device");
    }
  }
}

void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  refuse_mixtures(op, stack);
  if (op.schema().name() == "aten::_linalg_eigh") {
    const auto side = torch::jit::peek(*stack, 0, op.schema().arguments().size()).toTensor().size(-1);
    TORCH_CHECK(side <= second_device_largest_eigenproblem, "cusolver error: CUSOLVER_STATUS_INVALID_VALUE");
  }
  try {
    at::native::cpu_fallback(op, stack);
  } catch (const c10::Error& error) {
    if (error.msg().find("out of range") == std::string::npos &&
        error.msg().find("out of bounds") == std::string::npos) {
      throw;
    }
    ++device_asserts;
    TORCH_CHECK(false, "device-side assert triggered");
  }
}

/// With 10 bits of mantissa, and the gradient of the identity.
Tensor as_tf32(const Tensor& values) {
  const auto rounded = values.detach().contiguous().view(at::kInt).bitwise_and(~0x1FFF).view(at::kFloat);
  return values + (rounded - values.detach());
}

/// Runs a convolution or a recurrent layer with the limits that cuDNN's settings bring.
void run_as_cudnn(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto& context = at::globalContext();
  const auto& schema = op.schema();
  const auto first = stack->size() - schema.arguments().size();
  if (schema.name() == "aten::convolution" && (*stack)[first].toTensor().scalar_type() == at::kFloat &&
      context.userEnabledCuDNN() &&
      context.float32Precision(at::Float32Backend::CUDA, at::Float32Op::CONV) == at::Float32Precision::TF32) {
    (*stack)[first] = as_tf32((*stack)[first].toTensor());
    (*stack)[first + 1] = as_tf32((*stack)[first + 1].toTensor());
  }
  op.callBoxed(stack);
  if (const auto output = (*stack)[first].toTensor();
      schema.argumentIndexWithName("num_layers") && context.userEnabledCuDNN() && output.requires_grad()) {
    output.register_hook([](const Tensor&) { TORCH_CHECK(false, "cudnn RNN backward needs training mode"); });
  }
}

/// For ops that pick their kernel by the device, and know none for this one. Autograd follows the copies.
void differentiate_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const auto move_last = [&](std::size_t count, c10::Device device) {
    for (auto value = stack->end() - static_cast<std::ptrdiff_t>(count); value != stack->end(); ++value) {
      if (value->isTensor() && value->toTensor().defined()) {
        *value = value->toTensor().to(device);
      } else if (value->isTensorList()) {
        auto list = value->toTensorVector();
        std::ranges::transform(list, list.begin(), [&](const Tensor& item) { return item.to(device); });
        *value = list;
      }
    }
  };
  refuse_mixtures(op, stack);
  move_last(op.schema().arguments().size(), c10::kCPU);
  run_as_cudnn(op, stack);
  move_last(op.schema().returns().size(), second_device());
}

bool always(const Tensor& /*self*/, const Tensor& /*from*/) {
  return true;
}

std::vector<torch::Library> register_second_device() {
  static const OneDeviceGuard guard;
  static SecondHooks hooks;
  const c10::impl::DeviceGuardImplRegistrar registrar(second_type, &guard);
  c10::register_privateuse1_backend("second");
  at::RegisterPrivateUse1HooksInterface(&hooks);
  c10::SetAllocator(second_type, &second_allocator);

  std::vector<torch::Library> libraries;
  const auto library = [&](const char* space, c10::DispatchKey key) -> torch::Library& {
    return libraries.emplace_back(torch::Library::IMPL, space, key, __FILE__, __LINE__);
  };
  library("aten", c10::DispatchKey::PrivateUse1)
      .impl("empty.memory_format", second_empty)
      .impl("empty_strided", second_empty_strided)
      .impl("resize_", second_resize)
      .impl("_copy_from", second_copy)
      .impl("_copy_from_and_resize", second_copy_and_resize)
      .impl("as_strided", at::native::as_strided_tensorimpl)
      .impl("view", at::native::view)
      .impl("_reshape_alias", at::native::_reshape_alias)
      .impl("unfold", at::native::unfold)
      .impl("_has_compatible_shallow_copy_type", always);
  auto& differentiable = library("aten", c10::DispatchKey::AutogradPrivateUse1);
  for (const auto* name :
       {"convolution", "lstm.input", "lstm.data", "gru.input", "gru.data", "lstm_cell", "gru_cell"}) {
    differentiable.impl(name, torch::CppFunction::makeFromBoxedFunction<&differentiate_on_host>());
  }
  library("_", c10::DispatchKey::PrivateUse1).fallback(torch::CppFunction::makeFromBoxedFunction<&run_on_host>());
  return libraries;
}

}  // namespace

c10::Device second_device() {
  static const auto registration = register_second_device();
  return {second_type, 0};
}

void limit_second_device(std::size_t bytes) {
  second_allocator.limit = bytes;
}

int second_device_asserts() {
  return device_asserts;
}

int second_device_refusals() {
  return second_allocator.refusals;
}

}  // namespace laplace::test
