#include "io/arrays/planned_array.h"

#include <algorithm>

#include "core/text.h"

namespace laplace::detail {

PlannedArray plan_array(const Field& field, std::int64_t rows) {
  if (!field.values.defined()) {
    fail(ErrorCode::invalid_argument, "cannot write the text '{}' to a file of tensors; write a .csv file", field.name);
  }
  PlannedArray plan{.type = *std::ranges::find(kNumberTypes, field.values.scalar_type(), &NumberType::dtype),
                    .shape = std::to_string(rows),
                    .bytes = rows * field.values.itemsize()};
  for (const auto size : field.values.sizes().slice(1)) {
    plan.shape += text(", {}", size);
    plan.bytes *= size;
  }
  return plan;
}

}  // namespace laplace::detail
