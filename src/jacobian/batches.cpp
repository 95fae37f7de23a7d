// Whether a batch is linearised whole or one example at a time, and which batches are audited.

#include <algorithm>

#include "jacobian/audit/plain_check.h"
#include "jacobian/linearization.h"

namespace laplace::detail {
namespace {

using Needs = Linearization::Needs;
using Visit = std::function<void(Linearization&, std::int64_t)>;

Shape example_shapes(const Tensors& inputs) {
  Shape shapes;
  for (const auto& input : inputs) {
    shapes.insert(shapes.end(), input.sizes().begin() + 1, input.sizes().end());
  }
  return shapes;
}

bool needs_layouts(const Linearization& linearization, Needs needs) {
  return needs == Needs::gradients || (needs == Needs::head && !linearization.has_head());
}

void visit_audited(Linearization& linearization, std::int64_t first_row, Needs needs, const Visit& visit) {
  const auto& context = linearization.context();
  if (!context.audit) {
    visit(linearization, first_row);
    return;
  }
  auto& audit = *context.audit;
  const auto& hooks = linearization.hooks();
  if (hooks.uses().empty() && !context.selection.parameter_blocks.empty() &&
      std::ranges::none_of(linearization.reached_layer_outputs(), std::identity())) {
    audit.warn("some rows take a branch of the network that uses none of the chosen weights",
               ", so they get no variance; choose the weights of every branch, with --params or --weights all");
  }
  if (context.notes_later_uses) {
    audit.compare_uses(hooks, context.selection, [&] { return linearization.reached_layer_outputs(); });
  }
  if (audit.is_due(hooks.signature(), seconds_of_audit(linearization, needs))) {
    audit_batch(linearization, needs, audit);
  }
  visit(linearization, first_row);
  audit.add_work(seconds_of_work(linearization));
}

}  // namespace

void Linearization::for_each(Context& context, const Tensors& inputs, Needs needs, const Visit& visit) {
  const auto rows = inputs.front().size(0);
  const bool keeps_apart = context.audit && context.audit->keeps_apart();
  Tensor together;
  std::string obstacle;
  if (rows > 1 && !keeps_apart && (needs == Needs::output || !context.inseparable.contains(example_shapes(inputs)))) {
    Linearization whole(context, inputs);
    if (whole.obstacle_.empty() && (!needs_layouts(whole, needs) || whole.separate())) {
      visit_audited(whole, 0, needs, visit);
      return;
    }
    obstacle = whole.obstacle_;
    if (obstacle.empty()) {
      context.inseparable.insert(example_shapes(inputs));
    } else {
      together = whole.output_.detach();
    }
  }

  Tensors apart;
  for (std::int64_t row = 0; row < rows; ++row) {
    Linearization one(context, take_rows(inputs, row, 1));
    if (context.drops_padding && one.padded_rows_ > 1 && !keeps_apart && needs_layouts(one, needs)) {
      (void)one.separate();
    }
    visit_audited(one, row, needs, visit);
    if (together.defined()) {
      apart.push_back(one.output_.detach());
    }
  }
  if (together.defined() && context.audit && rows_differ(together, at::cat(apart), context.runner.tolerance())) {
    context.audit->warn(mixing_topic, mixing_advice(obstacle));
  }
}

}  // namespace laplace::detail
