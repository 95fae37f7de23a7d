#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "model/model.h"

namespace laplace::detail {

/// Merges the entries of tied parameters, which are one tensor under several names. The first entry stays, and the
/// later names become its Parameter::aliases.
inline std::vector<Parameter> merge_tied(std::vector<Parameter> all) {
  std::vector<Parameter> result;
  std::unordered_map<const c10::TensorImpl*, std::size_t> places;
  for (auto& named : all) {
    const auto [place, is_new] = places.try_emplace(named.value.unsafeGetTensorImpl(), result.size());
    if (is_new) {
      result.push_back(std::move(named));
    } else {
      result[place->second].aliases.push_back(std::move(named.name));
    }
  }
  return result;
}

}  // namespace laplace::detail
