#pragma once

#include <gtest/gtest.h>
#include <torch/nn.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "fixtures/folder.h"
#include "model/ops/observer.h"
#include "model/sources.h"
#include "support/expect.h"

namespace laplace::test {

using detail::Model;
using detail::Record;
using detail::Tensors;

inline std::filesystem::path fixture(const std::string& name) {
  return std::filesystem::path(LAPLACE_FIXTURES) / name;
}

inline std::vector<std::string> names_of(const std::vector<detail::Parameter>& parameters) {
  std::vector<std::string> names;
  std::ranges::transform(parameters, std::back_inserter(names), &detail::Parameter::name);
  return names;
}

/// The gradient of the output's squared norm, for each trainable parameter.
inline std::map<std::string, at::Tensor> gradients_of(const Model& model, const Tensors& inputs) {
  std::vector<detail::Parameter> chosen;
  std::ranges::copy_if(model.parameters(), std::back_inserter(chosen), &detail::Parameter::trainable);
  for (auto& parameter : chosen) {
    parameter.value.requires_grad_().mutable_grad() = torch::zeros_like(parameter.value).detach();
  }
  model.forward(inputs).square().sum().backward();
  std::map<std::string, at::Tensor> result;
  for (const auto& parameter : chosen) {
    result.emplace(parameter.name, parameter.value.grad().clone());
  }
  return result;
}

inline at::Tensor joined(const std::map<std::string, at::Tensor>& tensors) {
  Tensors parts;
  std::ranges::transform(tensors, std::back_inserter(parts), [](const auto& entry) { return entry.second.flatten(); });
  return torch::cat(parts);
}

/// How often each op runs.
inline std::map<std::string, int> ops_of(const Model& model, const Tensors& inputs) {
  struct Counter : detail::OpObserver {
    void on_op(const c10::OperatorHandle& op, torch::jit::Stack& stack) override {
      ++counts[op.schema().name()];
      op.callBoxed(stack);
    }
    std::map<std::string, int> counts;
  } counter;
  counter.observe([&] { return model.forward(inputs); });
  return counter.counts;
}

inline bool names_a_device(const Record& record) {
  return std::ranges::any_of(record.strings("strings"), [](const std::string& word) {
    return word.find("cpu") != std::string::npos || word.find("cuda") != std::string::npos;
  });
}

}  // namespace laplace::test
