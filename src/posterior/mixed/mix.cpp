#include "posterior/mixed/mix.h"

#include <algorithm>

#include "jacobian/weights/choice.h"
#include "posterior/blockwise/factors.h"
#include "posterior/mixed/mixed.h"

namespace laplace::detail {

FitSetup Group::setup_within(FitSetup whole) const {
  if (parameter_blocks.size() < whole.selection->parameter_blocks.size()) {
    whole.selection = std::make_shared<Selection>(whole.selection->part(parameter_blocks));
  }
  whole.size = size;
  whole.economy = kind->takes_economy ? whole.economy : Economy();
  return whole;
}

Mix Mix::assign(std::vector<Group> groups, const Shape& group_of_blocks) {
  for (std::int64_t parameter_block = 0; parameter_block < std::ssize(group_of_blocks); ++parameter_block) {
    groups[group_of_blocks[parameter_block]].parameter_blocks.push_back(parameter_block);
  }
  std::erase_if(groups, [](const Group& group) { return group.parameter_blocks.empty(); });
  return {.groups = std::move(groups)};
}

Mix Mix::uniform(const StructureKind& kind, std::int64_t size, const Selection& selection) {
  return assign({{.kind = &kind, .size = size}}, Shape(selection.parameter_blocks.size(), 0));
}

Mix Mix::choose(const Structure& structure, const FitSetup& setup, const std::vector<Parameter>& parameters) {
  if (structure.name() == Structure::automatic().name()) {
    return richest_mix(setup);
  }
  const auto& parameter_blocks = setup.selection->parameter_blocks;
  std::vector<Group> groups{{.kind = find_structure(structure.name()), .size = structure.size()}};
  Shape group_of_blocks(parameter_blocks.size(), 0);
  for (const auto& [pattern, name, size] : structure.groups()) {
    const auto matches = choose_weights(Weights::matching({pattern}), parameters, {});
    for (std::size_t i = 0; i < parameter_blocks.size(); ++i) {
      if (group_of_blocks[i] == 0 &&
          std::ranges::count(matches, parameter_blocks[i].range.parameter, &Chosen::parameter) > 0) {
        group_of_blocks[i] = std::ssize(groups);
      }
    }
    if (std::ranges::count(group_of_blocks, std::ssize(groups)) == 0) {
      fail(ErrorCode::invalid_argument,
           "the parameters that match '{}' are not among the chosen weights, or belong to an earlier group; choose all "
           "weights, or leave the group out",
           pattern);
    }
    groups.push_back({.kind = find_structure(name), .size = size});
  }
  return assign(std::move(groups), group_of_blocks);
}

const StructureKind* Mix::find(bool StructureKind::* property, bool wanted) const {
  const auto found = std::ranges::find_if(groups, [&](const Group& group) { return group.kind->*property == wanted; });
  return found == groups.end() ? nullptr : found->kind;
}

std::string_view Mix::name() const {
  return groups.size() == 1 ? groups.front().kind->name : "mixed";
}

std::string_view Mix::name_at(const Selection& selection, std::int64_t parameter_block) const {
  const auto* kind = std::ranges::find_if(groups, [&](const Group& group) {
                       return std::ranges::binary_search(group.parameter_blocks, parameter_block);
                     })->kind;
  return kind->applies_to == nullptr || kind->applies_to(selection.parameter_blocks[parameter_block]) ? kind->name
                                                                                                      : "diag";
}

void Mix::economise(FitSetup setup) {
  // An exact fit gives up only factors that would also take hours to factorise.
  const std::int64_t least_side = setup.economy.fast ? 512 : largest_fast_side;
  for (auto side = largest_fast_side; side >= least_side && footprint(setup).peak > setup.budget; side /= 2) {
    setup.economy.largest_side = side;
  }
  largest_side = footprint(setup).peak <= setup.budget ? setup.economy.largest_side : 0;
}

Footprint Mix::footprint(const FitSetup& setup) const {
  if (groups.size() == 1) {
    return groups.front().kind->footprint(groups.front().setup_within(setup));
  }
  Footprint total;
  for (const auto& group : groups) {
    const auto own = group.kind->footprint(group.setup_within(setup));
    for (const auto part :
         {&Footprint::estimator, &Footprint::peak, &Footprint::column, &Footprint::head_row, &Footprint::cubes}) {
      total.*part += own.*part;
    }
  }
  return total;
}

std::unique_ptr<Fitter> Mix::fitter(const FitSetup& setup) const {
  return groups.size() == 1 ? groups.front().kind->fitter(groups.front().setup_within(setup))
                            : mixed_fitter(groups, setup);
}

std::shared_ptr<const FittedCurvature> Mix::read_curvature(const Record& record,
                                                           const std::shared_ptr<const Selection>& selection) const {
  if (groups.size() == 1) {
    return groups.front().kind->read(record, selection);
  }
  std::vector<FittedGroup> parts;
  for (const auto& group : groups) {
    const auto own = std::make_shared<Selection>(selection->part(group.parameter_blocks));
    parts.push_back({.parameter_blocks = group.parameter_blocks,
                     .curvature = group.kind->read(record.part(std::to_string(parts.size())), own)});
  }
  return mixed_curvature(std::move(parts), selection);
}

Record Mix::store() const {
  Record::Strings names;
  Record::Integers sizes;
  Record::Integers group_of_blocks;
  for (const auto& group : groups) {
    group_of_blocks.resize(std::max<std::size_t>(group_of_blocks.size(), group.parameter_blocks.back() + 1));
    for (const auto parameter_block : group.parameter_blocks) {
      group_of_blocks[parameter_block] = std::ssize(names);
    }
    names.emplace_back(group.kind->name);
    sizes.push_back(group.size);
  }
  Record record;
  record.put("structures", names);
  record.put("sizes", sizes);
  record.put("of_pieces", group_of_blocks);
  if (largest_side > 0) {
    record.put_integer("largest_side", largest_side);
  }
  return record;
}

Mix Mix::read(const Record& record, const Selection& selection) {
  const auto& names = record.strings("structures");
  const auto& sizes = record.integers("sizes");
  const auto& group_of_blocks = record.integers("of_pieces");
  record.require(sizes.size() == names.size(), "sizes");
  std::vector<Group> groups;
  for (std::size_t i = 0; i < names.size(); ++i) {
    const auto* kind = find_structure(names[i]);
    if (kind == nullptr) {
      fail(ErrorCode::invalid_file, "it has the structure '{:.40}', which this version does not know; upgrade laplace",
           names[i]);
    }
    record.require(names.size() == 1 || !kind->stands_alone, "structures");
    record.require(sizes[i] >= 0, "sizes");
    groups.push_back({.kind = kind, .size = sizes[i]});
  }
  const auto is_group = [&](std::int64_t group) { return group >= 0 && group < std::ssize(groups); };
  record.require(
      group_of_blocks.size() == selection.parameter_blocks.size() && std::ranges::all_of(group_of_blocks, is_group),
      "of_pieces");
  auto mix = assign(std::move(groups), group_of_blocks);
  mix.largest_side = record.has("largest_side") ? record.integer("largest_side", 1) : 0;
  record.require(!selection.is_subnetwork() || mix.find(&StructureKind::whole_layers) == nullptr, "structures");
  return mix;
}

const StructureKind* find_named(const Structure& structure, bool StructureKind::* property, bool wanted) {
  Mix named;
  if (const auto* kind = find_structure(structure.name())) {
    named.groups.push_back({.kind = kind});
  }
  for (const auto& group : structure.groups()) {
    named.groups.push_back({.kind = find_structure(group.name)});
  }
  return named.find(property, wanted);
}

}  // namespace laplace::detail
