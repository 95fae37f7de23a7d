#include "jacobian/weights/selection.h"

#include <algorithm>
#include <utility>

#include "core/text.h"

namespace laplace::detail {
namespace {

constexpr std::size_t integers_per_block = 8;

Tensor reorder_block(const ParameterBlock& parameter_block, const Tensor& part, bool to_blocks) {
  const bool differs = parameter_block.transposed && !parameter_block.subset.defined();
  return differs ? transposed_flat(
                       part, to_blocks ? parameter_block.count() / parameter_block.features : parameter_block.features)
                 : part;
}

Tensor reorder(const Selection& selection, const Tensor& vectors, bool to_blocks) {
  auto parts = split_by_block(vectors, selection);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = reorder_block(selection.parameter_blocks[i], parts[i], to_blocks);
  }
  return join(parts, -1);
}

bool is_valid_subset(const Tensor& subset, std::int64_t size) {
  return subset.scalar_type() == at::kLong && subset.dim() == 1 && subset.numel() > 0 &&
         subset[0].item<std::int64_t>() >= 0 && subset[-1].item<std::int64_t>() < size &&
         (subset.slice(0, 1) > subset.slice(0, 0, -1)).all().item<bool>();
}

bool is_valid_block(const ParameterBlock& parameter_block, const std::vector<Parameter>& parameters) {
  const auto& [parameter, offset, size] = parameter_block.range;
  if (parameter >= parameters.size() || !is_continuous(parameters[parameter].value) || offset < 0 || size <= 0 ||
      size > weight_count(parameters[parameter].value) - offset) {
    return false;
  }
  const bool has_features = parameter_block.role == ParameterBlock::Role::other ||
                            (parameter_block.features > 0 && size % parameter_block.features == 0 &&
                             (parameter_block.role != ParameterBlock::Role::bias || parameter_block.features == size));
  return has_features && (!parameter_block.transposed || parameter_block.role == ParameterBlock::Role::matrix) &&
         (!parameter_block.subset.defined() || is_valid_subset(parameter_block.subset, size));
}

}  // namespace

Tensor transposed_flat(const Tensor& vectors, std::int64_t rows) {
  return vectors.unflatten(-1, {rows, -1}).mT().flatten(-2);
}

Shape block_counts(const Selection& selection) {
  Shape counts;
  for (const auto& parameter_block : selection.parameter_blocks) {
    counts.push_back(parameter_block.count());
  }
  return counts;
}

Tensors split_by_block(const Tensor& vectors, const Selection& selection) {
  return vectors.split_with_sizes(block_counts(selection), -1);
}

std::int64_t Selection::count() const {
  std::int64_t total = 0;
  for (const auto& parameter_block : parameter_blocks) {
    total += parameter_block.count();
  }
  return total;
}

bool Selection::is_subnetwork() const {
  return std::ranges::any_of(parameter_blocks,
                             [](const ParameterBlock& parameter_block) { return parameter_block.subset.defined(); });
}

std::vector<std::int64_t> Selection::parameter_of_blocks() const {
  std::vector<std::int64_t> layers;
  for (std::size_t i = 0; i < parameter_blocks.size(); ++i) {
    layers.push_back(
        i == 0
            ? 0
            : layers.back() + (parameter_blocks[i].range.parameter == parameter_blocks[i - 1].range.parameter ? 0 : 1));
  }
  return layers;
}

Tensor Selection::attached_values(const ParameterBlock& parameter_block, const Tensor& parameter) {
  const auto all = real_view(parameter).reshape(-1).narrow(0, parameter_block.range.offset, parameter_block.range.size);
  if (parameter_block.subset.defined()) {
    return all.index_select(0, parameter_block.subset.to(all.device()));
  }
  return parameter_block.transposed ? transposed_flat(all, parameter_block.range.size / parameter_block.features) : all;
}

Tensor Selection::weights(const ParameterTable& parameters, at::ScalarType dtype) const {
  Tensors parts;
  for (const auto& parameter_block : parameter_blocks) {
    parts.push_back(values(parameter_block, parameters.value(parameter_block.range.parameter)).to(dtype));
  }
  return at::cat(parts);
}

Tensors Selection::substitutes(const ParameterTable& parameters, const Tensors& weights) const {
  Tensors result(parameters.all().size());
  for (std::size_t i = 0; i < parameter_blocks.size(); ++i) {
    const auto& parameter_block = parameter_blocks[i];
    auto& value = result[parameter_block.range.parameter];
    if (!value.defined()) {
      value = parameters.value(parameter_block.range.parameter).detach().clone(at::MemoryFormat::Contiguous);
    }
    const auto target = real_view(value).view(-1).narrow(0, parameter_block.range.offset, parameter_block.range.size);
    const auto source = reorder_block(parameter_block, weights[i], /*to_blocks=*/false);
    if (parameter_block.subset.defined()) {
      target.index_copy_(0, parameter_block.subset.to(target.device()), source.to(target.scalar_type()));
    } else {
      target.copy_(source);
    }
  }
  return result;
}

Selection Selection::part(const Shape& places) const {
  Selection result{.treatments = treatments, .paths = paths};
  for (const auto place : places) {
    auto& parameter_block = result.parameter_blocks.emplace_back(parameter_blocks[place]);
    const auto layer_matrix = std::ranges::find(places, parameter_block.layer_matrix);
    parameter_block.layer_matrix = layer_matrix == places.end() ? -1 : layer_matrix - places.begin();
  }
  return result;
}

Tensor Selection::to_block_order(const Tensor& vectors) const {
  return reorder(*this, vectors, true);
}

Tensor Selection::to_user_order(const Tensor& vectors) const {
  return reorder(*this, vectors, false);
}

Record Selection::store() const {
  Record record;
  Record::Integers integers;
  for (std::size_t i = 0; i < parameter_blocks.size(); ++i) {
    const auto& parameter_block = parameter_blocks[i];
    integers.insert(
        integers.end(),
        {static_cast<std::int64_t>(parameter_block.range.parameter), parameter_block.range.offset,
         parameter_block.range.size, static_cast<std::int64_t>(parameter_block.role), parameter_block.features,
         parameter_block.transposed ? 1 : 0, parameter_block.in_last_layer ? 1 : 0, parameter_block.layer_matrix});
    if (parameter_block.subset.defined()) {
      record.put(text("subset/{}", i), parameter_block.subset);
    }
  }
  record.put("pieces", integers);
  Record::Integers codes;
  for (const auto treatment : treatments) {
    codes.push_back(static_cast<std::int64_t>(treatment));
  }
  record.put("treatments", codes);
  record.put("paths", paths);
  return record;
}

Selection Selection::read(const Record& record, const std::vector<Parameter>& parameters) {
  Selection result{.paths = record.strings("paths")};
  for (const auto code : record.integers("treatments")) {
    record.require(code >= 0 && code <= static_cast<std::int64_t>(Treatment::dense), "treatments");
    result.treatments.push_back(static_cast<Treatment>(code));
  }
  record.require(result.treatments.size() == parameters.size(), "treatments");
  record.require(result.paths.size() == parameters.size(), "paths");

  const auto& integers = record.integers("pieces");
  record.require(!integers.empty() && integers.size() % integers_per_block == 0, "pieces");
  std::pair<std::size_t, std::int64_t> end{0, 0};
  for (std::size_t i = 0; i < integers.size() / integers_per_block; ++i) {
    const auto* field = &integers[i * integers_per_block];
    record.require(field[3] >= 0 && field[3] <= static_cast<std::int64_t>(ParameterBlock::Role::table), "pieces");
    const auto subset = text("subset/{}", i);
    const ParameterBlock parameter_block{
        .range = {.parameter = static_cast<std::size_t>(field[0]), .offset = field[1], .size = field[2]},
        .role = static_cast<ParameterBlock::Role>(field[3]),
        .features = field[4],
        .transposed = field[5] != 0,
        .in_last_layer = field[6] != 0,
        .layer_matrix = field[7],
        .subset = record.has(subset) ? record.tensor(subset) : Tensor()};
    record.require(is_valid_block(parameter_block, parameters) &&
                       std::pair(parameter_block.range.parameter, parameter_block.range.offset) >= end &&
                       result.treatments[parameter_block.range.parameter] != Treatment::constant,
                   "pieces");
    end = {parameter_block.range.parameter, parameter_block.range.offset + parameter_block.range.size};
    result.parameter_blocks.push_back(parameter_block);
  }
  for (const auto& parameter_block : result.parameter_blocks) {
    record.require(parameter_block.layer_matrix == -1 ||
                       (parameter_block.role == ParameterBlock::Role::bias && parameter_block.layer_matrix >= 0 &&
                        parameter_block.layer_matrix < std::ssize(result.parameter_blocks) &&
                        result.parameter_blocks[parameter_block.layer_matrix].role == ParameterBlock::Role::matrix &&
                        result.parameter_blocks[parameter_block.layer_matrix].features == parameter_block.features),
                   "pieces");
  }
  return result;
}

}  // namespace laplace::detail
