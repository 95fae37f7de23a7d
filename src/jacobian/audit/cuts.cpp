#include "jacobian/audit/cuts.h"

#include <algorithm>
#include <span>

#include "core/random.h"
#include "jacobian/audit/plain_check.h"

namespace laplace::detail {
namespace {

/// Adds those of the `candidates` that change the output when they are given other values.
void add_moving(const Runner& runner, const Tensors& inputs, const Tensor& output,
                std::span<const std::size_t> candidates, std::set<std::size_t>& moving) {
  Tensors substitutes(runner.parameters().all().size());
  for (const auto parameter : candidates) {
    const auto value = runner.parameters().value(parameter).detach();
    const auto noise = Random{.seed = parameter, .stream = Stream::probe}.normal_like(0, value.abs());
    substitutes[parameter] = value + (value.abs() + 0.1) * noise;
  }
  if (candidates.empty() || runner.run(inputs, substitutes).equal(output)) {
    return;
  }
  if (candidates.size() == 1) {
    moving.insert(candidates.front());
    return;
  }
  add_moving(runner, inputs, output, candidates.first(candidates.size() / 2), moving);
  add_moving(runner, inputs, output, candidates.subspan(candidates.size() / 2), moving);
}

}  // namespace

std::vector<std::size_t> warn_of_cuts(const Runner& runner, const Selection& selection, const Tensors& inputs,
                                      const std::string& cut, Notes& notes) {
  std::set<std::size_t> parameters;
  try {
    if (!cut.empty()) {
      const auto plain = random_gradient(runner, selection, inputs, {});
      const auto bridged = random_gradient(runner, selection, inputs, {.bridges_cuts = true});
      parameters = differing_parameters(plain, bridged, runner, selection);
      // sign(x) * f(|x|), as in LP pooling, is an ordinary function whose gradient passes by the sign.
      for (std::size_t i = 0; i < plain.size() && (cut == "sign" || cut == "sgn"); ++i) {
        if (norm_of(plain[i]) > 0) {
          parameters.erase(selection.parameter_blocks[i].range.parameter);
        }
      }
    }
  } catch (const std::exception&) {  // code under no_grad may overwrite what a backward pass would need
    notes.warn("the network stops gradients with {}, so the variances may leave out what the layers before it add",
               cut);
  }
  std::vector<std::size_t> unused;
  for (std::size_t parameter = 0; parameter < selection.paths.size(); ++parameter) {
    if (selection.paths[parameter] == "unused" && !parameters.contains(parameter)) {
      unused.push_back(parameter);
    }
  }
  if (!unused.empty()) {
    try {
      add_moving(runner, inputs, runner.run(inputs, Tensors(selection.paths.size())), unused, parameters);
    } catch (const Error&) {  // other values broke the network, so some of them matter
      parameters.insert(unused.begin(), unused.end());
    }
  }

  std::vector<std::string> names;
  std::ranges::transform(parameters, std::back_inserter(names),
                         [&](auto i) { return runner.parameters().all()[i].name; });
  if (!names.empty()) {
    notes.warn(
        "the gradients of {} are cut off by {}, though these parameters move the output, so that path gives them no "
        "curvature and adds no variance; if a custom autograd function bridged it in training, write that function as "
        "x + (f(x) - x).detach(), or with other plain ops",
        list_text(names), cut.empty() ? "a comparison, or another op with no derivative" : cut);
  }
  return {parameters.begin(), parameters.end()};
}

}  // namespace laplace::detail
