#include "jacobian/weights/weight_survey.h"

#include <algorithm>
#include <map>
#include <set>

#include "core/random.h"
#include "jacobian/audit/cuts.h"
#include "jacobian/audit/plain_check.h"

namespace laplace::detail {
namespace {

/// What a first run showed of one parameter.
struct Sighting {
  std::vector<Use> uses;
  bool has_leaf = false;
};

/// Adds one run's uses. Its layer outputs get numbers that no other run has.
void add_uses(std::vector<Sighting>& sightings, const LaterUses& run, std::size_t number) {
  for (auto use : run.uses) {
    use.layer_output += number << 32U;
    sightings[use.range.parameter].uses.push_back(use);
  }
  for (const auto parameter : run.leaves) {
    sightings[parameter].has_leaf = true;
  }
}

LaterUses uses_of(const Linearization& linearization) {
  const auto reached = linearization.reached_layer_outputs();
  LaterUses run;
  for (auto use : linearization.hooks().uses()) {
    if (reached[use.layer_output]) {
      use.input.reset();
      run.uses.push_back(use);
    }
  }
  for (std::size_t i = 0; i < linearization.hooks().leaves().size(); ++i) {
    if (linearization.hooks().leaves()[i].defined()) {
      run.leaves.push_back(i);
    }
  }
  return run;
}

std::string path_of(const Sighting& sighting) {
  std::set<std::string> names;
  for (const auto& use : sighting.uses) {
    const bool convolves = use.rule == Rule::convolution || (use.rule == Rule::bias && use.feature_axis != -1);
    names.insert(use.is_recurrent                ? "recurrent"
                 : convolves                     ? "convolution"
                 : use.rule == Rule::embedding   ? "embedding"
                 : use.rule == Rule::elementwise ? "elementwise"
                                                 : "linear");
  }
  if (sighting.has_leaf) {
    names.insert("dense");
  }
  std::string path;
  for (const auto& name : names) {
    path += (path.empty() ? "" : "+") + name;
  }
  return path.empty() ? "unused" : path;
}

/// One parameter block for each range that is used and each gap between them, or one for all if the ranges overlap.
std::vector<ParameterBlock> cut(const Range& whole, const Sighting& sighting) {
  std::map<std::pair<std::int64_t, std::int64_t>, ParameterBlock> by_range;
  for (const auto& use : sighting.uses) {
    const ParameterBlock own{
        .range = use.range, .role = role_of(use), .features = use.features, .transposed = use.transposed};
    auto& parameter_block = by_range.try_emplace({use.range.offset, use.range.size}, own).first->second;
    if (parameter_block.role != own.role || parameter_block.features != own.features ||
        parameter_block.transposed != own.transposed) {
      parameter_block = {.range = use.range};
    }
  }
  std::vector<ParameterBlock> parameter_blocks;
  std::int64_t end = 0;
  const auto fill_up_to = [&](std::int64_t offset) {
    if (offset > end) {
      parameter_blocks.push_back({.range = {.parameter = whole.parameter, .offset = end, .size = offset - end}});
    }
  };
  for (const auto& [key, parameter_block] : by_range) {
    if (parameter_block.range.offset < end || sighting.has_leaf) {
      return {{.range = whole}};
    }
    fill_up_to(parameter_block.range.offset);
    parameter_blocks.push_back(parameter_block);
    end = parameter_block.range.offset + parameter_block.range.size;
  }
  fill_up_to(whole.size);
  return parameter_blocks;
}

void pair_biases_with_matrices(std::vector<ParameterBlock>& parameter_blocks, const std::vector<Sighting>& sightings) {
  std::map<std::vector<std::size_t>, std::int64_t> matrix_at;
  for (const auto role : {ParameterBlock::Role::matrix, ParameterBlock::Role::bias}) {
    for (std::int64_t i = 0; i < std::ssize(parameter_blocks); ++i) {
      std::vector<std::size_t> layer_outputs;
      for (const auto& use : sightings[parameter_blocks[i].range.parameter].uses) {
        if (use.range == parameter_blocks[i].range) {
          layer_outputs.push_back(use.layer_output);
        }
      }
      if (parameter_blocks[i].role == role && role == ParameterBlock::Role::matrix) {
        matrix_at[layer_outputs] = i;
      } else if (parameter_blocks[i].role == role && matrix_at.contains(layer_outputs)) {
        parameter_blocks[i].layer_matrix = matrix_at[layer_outputs];
      }
    }
  }
}

void make_blocks(Selection& selection, const Runner& runner, const std::vector<Chosen>& chosen,
                 const std::vector<Sighting>& sightings, const std::vector<std::size_t>& last_layer) {
  selection.parameter_blocks.clear();
  for (const auto& [parameter, subset] : chosen) {
    selection.paths[parameter] = path_of(sightings[parameter]);
    const Range whole{.parameter = parameter, .offset = 0, .size = weight_count(runner.parameters().value(parameter))};
    for (auto parameter_block : cut(whole, sightings[parameter])) {
      parameter_block.in_last_layer = std::ranges::count(last_layer, parameter) > 0;
      if (subset.defined()) {
        const auto places = subset - parameter_block.range.offset;
        parameter_block.subset = places.masked_select((places >= 0) & (places < parameter_block.range.size));
      }
      if (parameter_block.count() > 0) {
        selection.parameter_blocks.push_back(parameter_block);
      }
    }
  }
  pair_biases_with_matrices(selection.parameter_blocks, sightings);
}

void note_left_out(const std::vector<Parameter>& parameters, Notes& notes) {
  std::vector<std::string> names;
  for (const auto& parameter : parameters) {
    if (!is_continuous(parameter.value) && parameter.value.numel() > 0) {
      names.push_back(parameter.name);
    }
  }
  if (!names.empty()) {
    notes.note("the parameters {} hold integers or truth values, which cannot have a posterior", list_text(names));
  }
}

}  // namespace

Selection survey_weights(const Runner& runner, const std::vector<Chosen>& chosen,
                         const std::vector<std::size_t>& last_layer, const Tensors& inputs, const Hindsight& hindsight,
                         Notes& notes) {
  const auto& parameters = runner.parameters().all();
  Selection selection{.treatments = std::vector(parameters.size(), Treatment::constant),
                      .paths = std::vector<std::string>(parameters.size(), "not chosen")};
  for (const auto& one : chosen) {
    selection.treatments[one.parameter] = Treatment::factored;
  }
  std::vector<Sighting> sightings(parameters.size());
  std::string cut;
  {
    Linearization::Context context{.runner = runner, .selection = selection};
    const Linearization linearization(context, inputs);
    add_uses(sightings, uses_of(linearization), 0);
    cut = linearization.hooks().cut();
  }
  for (std::size_t run = 0; run < hindsight.later_uses.size(); ++run) {
    add_uses(sightings, hindsight.later_uses[run], run + 1);
  }
  make_blocks(selection, runner, chosen, sightings, last_layer);
  auto dense = misfactored_parameters(runner, selection, take_rows(inputs, inputs.front().size(0) - 1, 1));
  std::ranges::copy_if(hindsight.precautions.dense, std::inserter(dense, dense.end()),
                       [&](auto parameter) { return selection.treatments[parameter] != Treatment::constant; });
  for (const auto parameter : dense) {
    selection.treatments[parameter] = Treatment::dense;
    sightings[parameter] = {.uses = {}, .has_leaf = true};
  }
  make_blocks(selection, runner, chosen, sightings, last_layer);

  const auto cut_off = warn_of_cuts(runner, selection, inputs, cut, notes);
  std::vector<std::string> unused;
  for (const auto& one : chosen) {
    if (selection.paths[one.parameter] == "unused" && std::ranges::count(cut_off, one.parameter) == 0) {
      unused.push_back(parameters[one.parameter].name);
    }
  }
  if (!unused.empty()) {
    notes.note("no gradient reaches {} on the first rows; the posterior of an unused parameter is its prior",
               list_text(unused));
  }
  note_left_out(parameters, notes);
  return selection;
}

void check_reach(const Runner& runner, const Selection& selection, const Tensors& inputs, Notes& notes) {
  const auto weights = selection.weights(runner.parameters(), runner.options().dtype().toScalarType());
  const auto moved =
      weights + (weights.abs() + 0.1) * Random{.seed = 3, .stream = Stream::probe}.normal_like(0, weights);
  const auto same = runner.run(inputs) ==
                    runner.run(inputs, selection.substitutes(runner.parameters(), split_by_block(moved, selection)));
  std::vector<std::string> outputs;
  const auto places = same.all(0).cpu().nonzero();
  constexpr std::int64_t most_named = 12;
  for (const auto& place : places.slice(0, 0, most_named).unbind(0)) {
    const auto indices = to_vector<std::int64_t>(place);
    outputs.push_back(indices.size() == 1 ? std::to_string(indices[0]) : shape_text(indices));
  }
  outputs.resize(places.size(0));
  if (!outputs.empty()) {
    notes.warn(
        "the chosen weights do not move the outputs {} on the first rows, so those get no variance; if the network "
        "has several heads, choose them all with --params, or Weights::matching",
        list_text(outputs, most_named));
  }
}

}  // namespace laplace::detail
