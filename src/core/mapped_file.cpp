#include "core/mapped_file.h"

#include <ATen/ops/from_blob.h>
#include <sys/mman.h>

#include "core/open_file.h"

namespace laplace::detail {

std::shared_ptr<MappedFile> MappedFile::open(const std::filesystem::path& path) {
  const auto [descriptor, size] = open_file(path);
  if (size == 0) {
    refuse_file(path.string(), "it is empty");
  }
  void* data = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, descriptor->number(), 0);
  if (data == MAP_FAILED) {
    refuse_file(path.string(), errno_text());
  }
  return std::shared_ptr<MappedFile>(new MappedFile(static_cast<char*>(data), size));
}

MappedFile::~MappedFile() {
  ::munmap(data_, size_);
}

at::Tensor MappedFile::tensor(std::size_t offset, at::IntArrayRef shape, at::ScalarType dtype) {
  return at::from_blob(data_ + offset, shape, [owner = shared_from_this()](void*) {}, at::TensorOptions(dtype));
}

}  // namespace laplace::detail
