#include "fit/distributed/team.h"

#include <string_view>

#include "core/ops.h"
#include "core/text.h"
#include "serialization/archive.h"
#include "serialization/manifest.h"

namespace laplace::detail {

Record summed_over(const Team& team, const Record& sums) {
  return sums.with_each([&](const Tensor& own) {
    auto values = own.to(at::kCPU, at::kDouble, false, /*copy=*/true, at::MemoryFormat::Contiguous);
    team.sum({values.data_ptr<double>(), static_cast<std::size_t>(values.numel())});
    return values;
  });
}

Record from_leader(const Team& team, const Record& record) {
  auto manifest = write_manifest(record);
  std::string values;
  for (const auto& entry : record.values()) {
    if (const auto* tensor = std::get_if<Tensor>(&entry.second)) {
      values += bytes_of(tensor->cpu().contiguous());
    }
  }
  team.broadcast(manifest);
  team.broadcast(values);
  std::string_view rest = values;
  return read_manifest(manifest, [&](const TensorHeader& header) {
    auto tensor = at::empty(header.shape, header.dtype);
    if (tensor.nbytes() > rest.size()) {
      fail(ErrorCode::invalid_argument, "Team::broadcast lost bytes; it must resize the string to the leader's");
    }
    rest.remove_prefix(rest.copy(static_cast<char*>(tensor.data_ptr()), tensor.nbytes()));
    return tensor;
  });
}

}  // namespace laplace::detail
