#include "fit/records/fingerprint.h"

#include <algorithm>
#include <array>

#include "core/text.h"
#include "jacobian/forward/op_call.h"
#include "serialization/archive.h"

namespace laplace::detail {
namespace {

std::string form_of(const Tensor& value) {
  return text("{} {}", dtype_text(value.scalar_type()), shape_text(value.sizes()));
}

std::uint64_t hash_of(const Tensor& value) {
  return hash_bytes(bytes_of(value.detach().cpu().to_dense().contiguous()));
}

/// LibTorch's own optimisers write through `.data()`, which no version counter sees; hence the sample of values.
std::uint64_t glimpse_of(const std::vector<Parameter>& parameters, const std::vector<Parameter>& buffers) {
  constexpr std::size_t spans = 16;
  constexpr std::size_t span_bytes = 128;
  std::uint64_t hash = 0;
  Tensors distant;
  for (const auto* list : {&parameters, &buffers}) {
    for (const auto& entry : *list) {
      const auto& value = entry.value;
      if (!value.has_storage() || value.numel() == 0) {
        continue;
      }
      const std::array state{reinterpret_cast<std::int64_t>(value.const_data_ptr()), version_of(value), value.numel()};
      hash = hash_bytes({reinterpret_cast<const char*>(state.data()), sizeof(state)}, hash);
      if (!value.is_cpu() || !value.is_non_overlapping_and_dense()) {
        const auto step = std::max<std::int64_t>(1, value.numel() / 256);
        distant.push_back(value.detach().reshape(-1).slice(0, 0, value.numel(), step).to(at::kDouble));
      } else if (const auto bytes = bytes_of(value); bytes.size() <= 4 * spans * span_bytes) {
        hash = hash_bytes(bytes, hash);
      } else {
        for (std::size_t span = 0; span < spans; ++span) {
          hash = hash_bytes(bytes.substr(span * (bytes.size() - span_bytes) / (spans - 1), span_bytes), hash);
        }
      }
    }
  }
  return distant.empty() ? hash : hash_bytes(bytes_of(at::cat(distant).cpu()), hash);
}

}  // namespace

Fingerprint::Fingerprint(const Model& model) {
  for (const auto& parameter : model.parameters()) {
    parameters_.push_back({.name = parameter.name, .form = form_of(parameter.value), .hash = hash_of(parameter.value)});
  }
  for (const auto& buffer : model.buffers()) {
    buffers_.push_back({.name = buffer.name, .form = form_of(buffer.value), .hash = hash_of(buffer.value)});
  }
  trust(model);
}

Fingerprint::Fingerprint(const Record& record) {
  for (const auto& [key, entries] : {std::pair("parameters", &parameters_), std::pair("buffers", &buffers_)}) {
    const auto part = record.part(key);
    const auto& names = part.strings("names");
    const auto& forms = part.strings("forms");
    const auto& hashes = part.integers("hashes");
    part.require(forms.size() == names.size() && hashes.size() == names.size(), "names");
    for (std::size_t i = 0; i < names.size(); ++i) {
      entries->push_back({.name = names[i], .form = forms[i], .hash = static_cast<std::uint64_t>(hashes[i])});
    }
  }
}

void Fingerprint::check(const Model& model, std::string_view remedy) const {
  const auto compare = [&](const Entry& fitted, const Tensor& value) {
    if (form_of(value) != fitted.form) {
      fail(ErrorCode::weights_changed, "'{}' is {}, but was {} in the fit; {}", fitted.name, form_of(value),
           fitted.form, remedy);
    }
    if (hash_of(value) != fitted.hash) {
      fail(ErrorCode::weights_changed, "the values of '{}' have changed since the fit; {}", fitted.name, remedy);
    }
  };
  const auto parameters = model.parameters();
  for (std::size_t i = 0; i < std::max(parameters.size(), parameters_.size()); ++i) {
    const auto name_in = [i](const auto& list) { return i < list.size() ? text("'{}'", list[i].name) : "missing"; };
    if (name_in(parameters) != name_in(parameters_)) {
      fail(ErrorCode::weights_changed, "parameter {} of the network is {}, but was {} in the fit; {}", i,
           name_in(parameters), name_in(parameters_), remedy);
    }
    compare(parameters_[i], parameters[i].value);
  }
  // An export may drop the buffers that the network does not read.
  for (const auto& buffer : model.buffers()) {
    if (const auto fitted = std::ranges::find(buffers_, buffer.name, &Entry::name); fitted != buffers_.end()) {
      compare(*fitted, buffer.value);
    }
  }
  trust(model);
}

void Fingerprint::check_quickly(const Model& model, const std::vector<Parameter>& parameters) const {
  if (glimpse_of(parameters, model.buffers()) != glimpse_) {
    check(model, "fit again");
  }
}

void Fingerprint::trust(const Model& model) const {
  glimpse_ = glimpse_of(model.parameters(), model.buffers());
}

Record Fingerprint::store() const {
  Record record;
  for (const auto& [key, entries] : {std::pair("parameters", &parameters_), std::pair("buffers", &buffers_)}) {
    Record::Strings names;
    Record::Strings forms;
    Record::Integers hashes;
    for (const auto& entry : *entries) {
      names.push_back(entry.name);
      forms.push_back(entry.form);
      hashes.push_back(static_cast<std::int64_t>(entry.hash));
    }
    record.put(text("{}/names", key), names);
    record.put(text("{}/forms", key), forms);
    record.put(text("{}/hashes", key), hashes);
  }
  return record;
}

}  // namespace laplace::detail
