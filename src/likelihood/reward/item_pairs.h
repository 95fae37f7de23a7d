#pragma once

#include "jacobian/forward/example_form.h"

/// The `reward` likelihood: preferences between two items (Bradley and Terry, 1952). The network gives one score r to
/// an item. An example is a pair of items, [2, ...], and its label says which was preferred:
///
///   p(first is preferred) = exp(r₁) / (exp(r₁) + exp(r₂))
///
/// That is a softmax over two classes with the logits [r₁, r₂], so the loss is that of classification.
namespace laplace::detail {

const ExampleForm& item_pairs();

}  // namespace laplace::detail
