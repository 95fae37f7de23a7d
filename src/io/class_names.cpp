#include "io/class_names.h"

#include <algorithm>

#include "core/ops.h"
#include "core/text.h"
#include "io/numbers.h"

namespace laplace::detail {
namespace {

/// Whether the targets look one-hot or multi-label: an axis as long as the classes, and values in [0, 1] or kNoClass.
bool has_value_for_each_class(const Tensor& targets, std::int64_t classes) {
  return targets.dim() > 1 && std::ranges::count(targets.sizes().slice(1), classes) > 0 &&
         (((targets >= 0) & (targets <= 1)) | (targets == kNoClass)).all().item<bool>();
}

}  // namespace

std::map<double, std::size_t> numbered_classes(const std::vector<std::string>& names) {
  std::map<double, std::size_t> positions;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (const auto value = parse_number(names[i], '.')) {
      positions.emplace(*value, i);
    }
  }
  return positions;
}

Data with_classes_by_name(const Data& data) {
  const auto positions = numbered_classes(data.description().class_names);
  if (std::ranges::all_of(positions,
                          [](const auto& entry) { return entry.first == static_cast<double>(entry.second); })) {
    return data;
  }
  const auto read = [data, positions](const Data::Visitor& visit) {
    const auto& description = data.description();
    auto row = description.first_row;
    data.for_each([&](Batch batch) {
      auto values = batch.targets.to(at::kDouble, /*non_blocking=*/false, /*copy=*/true).contiguous();
      const auto per_row = values.numel() / values.size(0);
      const bool are_names = !has_value_for_each_class(values, std::ssize(description.class_names));
      for (std::int64_t i = 0; are_names && i < values.numel(); ++i) {
        auto& value = values.data_ptr<double>()[i];
        if (const auto named = positions.find(value); named != positions.end()) {
          value = static_cast<double>(named->second);
        } else if (value != kNoClass) {
          fail(ErrorCode::invalid_data,
               "'{}': row {} has the target {}, which is none of the classes {}; correct it, or --classes",
               description.name, row + (i / per_row), value, list_text(description.class_names));
        }
      }
      row += values.size(0);
      batch.targets = values;
      visit(batch);
    });
  };
  return {read, data.description()};
}

}  // namespace laplace::detail
