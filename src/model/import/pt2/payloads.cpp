#include <ATen/ops/empty.h>

#include "core/text.h"
#include "model/import/pt2/pt2.h"

namespace laplace::detail::pt2 {
namespace {

constexpr std::size_t most_axes_of_payload = 32;  // as in an archive
constexpr double copies_of_storage = 4;

std::vector<std::int64_t> fixed_sizes(const Json& sizes) {
  if (sizes.size() > most_axes_of_payload) {
    fail(ErrorCode::invalid_file, "a tensor has {} axes, and the limit is {}", sizes.size(), most_axes_of_payload);
  }
  std::vector<std::int64_t> result;
  for (const auto& size : sizes) {
    result.push_back(integer_of(size.at("as_int")));
  }
  return result;
}

// Checked here, because as_strided's own sums can overflow.
bool lies_within(at::IntArrayRef sizes, at::IntArrayRef strides, std::int64_t offset, std::int64_t stored) {
  auto last = static_cast<double>(offset);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] < 0 || strides.at(i) < 0) {
      return false;
    }
    last += (static_cast<double>(sizes[i]) - 1) * static_cast<double>(strides[i]);
  }
  return offset >= 0 && last < static_cast<double>(stored);
}

}  // namespace

Payloads::Payloads(const ZipFile& file, const std::string& model) : file_(file) {
  if (file.has("byteorder") && file.string("byteorder") != "little") {
    fail(ErrorCode::invalid_file, "it was written on a big-endian host");
  }
  for (const std::string kind : {"weights", "constants"}) {
    const auto folder = text("data/{}/", kind);
    std::vector<std::string> names;  // a parsed object has forgotten their order
    const auto note_name = [&](int depth, Json::parse_event_t event, const Json& parsed) {
      if (depth == 2 && event == Json::parse_event_t::key) {
        names.push_back(parsed.get<std::string>());
      }
      return true;
    };
    auto config = parse_json(file.string(text("{}{}_{}_config.json", folder, model, kind)), note_name);
    for (const auto& name : names) {
      const auto [entry, is_new] = entries_.try_emplace(name, folder, std::move(config.at("config").at(name)));
      if (is_new && kind == "weights" && entry->second.second.at("is_param").get<bool>()) {
        parameter_names_.push_back(name);
      }
    }
  }
}

Parameter Payloads::read(const std::string& name) {
  if (!entries_.contains(name)) {
    fail(ErrorCode::invalid_file, "it holds no values for '{}'", name);
  }
  const auto& [folder, entry] = entries_.at(name);
  constexpr int strided_layout = 7;
  if (entry.at("use_pickle").get<bool>() || entry.at("tensor_meta").at("layout") != strided_layout) {
    fail(ErrorCode::unsupported_network, "'{}' is not a plain tensor, but sparse, quantised or of a subclass", name);
  }
  const auto& meta = entry.at("tensor_meta");
  const auto path = folder + entry.at("path_name").get<std::string>();
  const auto dtype = dtype_of(meta.at("dtype"));
  const auto sizes = fixed_sizes(meta.at("sizes"));
  const auto strides = fixed_sizes(meta.at("strides"));
  const auto offset = integer_of(meta.at("storage_offset").at("as_int"));
  const auto trainable = meta.at("requires_grad").get<bool>();
  if (std::ranges::count(sizes, 0) > 0) {
    return {name, at::empty(sizes, dtype), trainable};
  }

  auto& tensor =
      tensors_[text("{} {} {} {} {}", path, dtype_text(dtype), shape_text(sizes), shape_text(strides), offset)];
  if (!tensor.defined()) {
    auto& bytes = storages_[path];
    if (!bytes.defined()) {
      bytes = file_.bytes(path);
      copyable_bytes_ += copies_of_storage * static_cast<double>(bytes.numel());
    }
    const auto stored = bytes.numel() / static_cast<std::int64_t>(c10::elementSize(dtype));
    if (!lies_within(sizes, strides, offset, stored)) {
      fail(ErrorCode::invalid_file,
           "'{}' of shape {} does not fit its {} stored values. Was it exported without weights?", name,
           shape_text(sizes), stored);
    }
    tensor = at::empty({0}, dtype).set_(bytes.storage(), offset, sizes, strides);
    if (tensor.numel() != stored || !tensor.is_contiguous()) {  // so that no two parameters share memory
      copyable_bytes_ -= static_cast<double>(tensor.numel()) * static_cast<double>(tensor.element_size());
      if (copyable_bytes_ < 0) {
        fail(ErrorCode::invalid_file,
             "with '{}' of shape {}, its views expand past the limit. Export it with contiguous copies of them", name,
             shape_text(sizes));
      }
      tensor = tensor.clone(at::MemoryFormat::Contiguous);
    }
  }
  return {name, tensor, trainable};
}

}  // namespace laplace::detail::pt2
