#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string_view>

// Questions about a tensor's identity and memory: whether two tensors alias, and whether one has been written to.
namespace laplace::detail {

/// A weak reference to a tensor. It keeps the TensorImpl's address from being reused, so that the address can serve as
/// an identity, but lets the values be freed.
using WeakTensor = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;

/// The raw bytes of a contiguous CPU tensor. The view is valid while the tensor's memory is.
inline std::string_view bytes_of(const at::Tensor& tensor) {
  return {static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes()};
}

/// Autograd's version counter, which in-place ops increase; 0 for an inference tensor, which has none.
inline std::int64_t version_of(const at::Tensor& tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

/// An identity for the tensor's storage, which it shares with its views; null if it has none.
inline const void* storage_of(const at::Tensor& tensor) {
  return tensor.defined() && tensor.has_storage() ? tensor.storage().unsafeGetStorageImpl() : nullptr;
}

inline bool share_memory(const at::Tensor& a, const at::Tensor& b) {
  return a.defined() && b.defined() && a.has_storage() && b.has_storage() && a.storage().is_alias_of(b.storage());
}

inline bool have_one_geometry(const at::Tensor& a, const at::Tensor& b) {
  return a.sizes() == b.sizes() && a.strides() == b.strides() && a.storage_offset() == b.storage_offset();
}

/// Whether `a` and `b` view exactly the same elements of memory, with the same type, shape and strides.
inline bool is_same_memory(const at::Tensor& a, const at::Tensor& b) {
  return a.is_same(b) || (a.is_alias_of(b) && a.scalar_type() == b.scalar_type() && have_one_geometry(a, b));
}

}  // namespace laplace::detail
