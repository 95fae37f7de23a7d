#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/text.h"
#include "io/arrays/array.h"

namespace laplace::detail {
namespace {

constexpr std::uint64_t kMostJsonBytes = 16U << 20U;
constexpr int kMostJsonDepth = 8;
constexpr std::size_t kMostJsonValues = 20000;

nlohmann::json parse_bounded_json(const Bytes& bytes, const std::string& json) {
  std::size_t values = 0;
  return nlohmann::json::parse(json, [&](int depth, nlohmann::json::parse_event_t /*event*/, nlohmann::json& /*part*/) {
    if (depth > kMostJsonDepth || ++values > kMostJsonValues) {
      refuse_file(bytes.name, text("its header is past the limit of {} levels of nesting or {} items", kMostJsonDepth,
                                   kMostJsonValues));
    }
    return true;
  });
}

Array safetensors_entry(const Bytes& bytes, std::uint64_t start, const std::string& name, const nlohmann::json& entry) {
  const auto refuse = [&](std::string_view key) {
    refuse_file(bytes.name, text("the tensor '{}' has no valid '{}'; write the file again", name, key));
  };
  const auto sizes = [&](const char* key) {
    if (!entry.at(key).is_array()) {
      refuse(key);
    }
    std::vector<std::int64_t> result;
    for (const auto& size : entry.at(key)) {
      if (!size.is_number_unsigned() || size.get<std::int64_t>() < 0) {
        refuse(key);
      }
      result.push_back(size.get<std::int64_t>());
    }
    return result;
  };
  const auto offsets = sizes("data_offsets");
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    refuse("data_offsets");
  }
  Array array{.name = name, .bytes = bytes, .offset = start + offsets[0], .shape = sizes("shape")};
  array.ends_the_bytes = false;
  const auto type = entry.at("dtype").get<std::string>();
  if (const auto* known = std::ranges::find(kNumberTypes, type, &NumberType::safetensors);
      known != kNumberTypes.end()) {
    array.dtype = known->dtype;
  } else {
    array.other_type = text("'{}'", type.substr(0, 20));
  }
  check_extent(array);
  if (array.other_type.empty() && !array.shape.empty() &&
      array.total_bytes() != static_cast<std::uint64_t>(offsets[1] - offsets[0])) {
    refuse("data_offsets");
  }
  return array;
}

std::string safetensors_header(const Bytes& bytes) {
  const auto stream = bytes.open();
  std::uint64_t length = 0;
  const auto prefix = stream->take(sizeof length);
  std::memcpy(&length, prefix.data(), prefix.size());
  if (length > kMostJsonBytes) {
    refuse_file(bytes.name, text("its header has {}, and the limit is {}", bytes_text(static_cast<double>(length)),
                                 bytes_text(kMostJsonBytes)));
  }
  auto json = stream->take(std::min(length, bytes.size));
  if (json.size() < length) {
    refuse_file(bytes.name, "its header is cut short; copy the file again");
  }
  return json;
}

}  // namespace

std::vector<Array> parse_safetensors(const Bytes& bytes) {
  const auto json = safetensors_header(bytes);
  std::vector<Array> arrays;
  try {
    const auto header = parse_bounded_json(bytes, json);
    for (const auto& [name, entry] : header.get_ref<const nlohmann::json::object_t&>()) {
      if (name != "__metadata__") {
        arrays.push_back(safetensors_entry(bytes, sizeof(std::uint64_t) + json.size(), name, entry));
      }
    }
  } catch (const nlohmann::json::exception& error) {
    refuse_file(bytes.name, text("its safetensors header is damaged ({:.200}); write the file again", error.what()));
  }
  if (arrays.size() > kMostArrays) {
    refuse_file(bytes.name, text("it has {} tensors, and the limit is {}", arrays.size(), kMostArrays));
  }
  return arrays;
}

std::string safetensors_metadata(const Bytes& bytes, const std::string& key) {
  try {
    return parse_bounded_json(bytes, safetensors_header(bytes)).at("__metadata__").at(key).get<std::string>();
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

}  // namespace laplace::detail
