#include "io/read.h"

#include <array>
#include <set>

#include "core/text.h"
#include "io/class_names.h"
#include "io/encoding.h"

namespace laplace {
namespace detail {
namespace {

using namespace std::string_view_literals;

Bytes unpacked(const Bytes& bytes) {
  return bytes.head(2) == "\x1F\x8B" ? gunzip(bytes) : bytes;
}

/// Names what a file is, if it is a usual one that is not read.
void refuse_other_formats(const Bytes& bytes, std::string_view head) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 11> kOthers{{
      {"PAR1", "it is a Parquet file; save it as CSV or npz"},
      {"ARROW1", "it is an Arrow file; save it as CSV or npz"},
      {"\x89HDF", "it is an HDF5 file; save it as npz or safetensors"},
      {"\xD0\xCF\x11\xE0", "it is a spreadsheet; save it as CSV"},
      {"\x80\x02", "it is a pickle, which could run code; save it as npz or safetensors"},
      {"\x80\x04", "it is a pickle, which could run code; save it as npz or safetensors"},
      {"\x80\x05", "it is a pickle, which could run code; save it as npz or safetensors"},
      {"\x1F\x8B", "it is gzipped twice; unpack it with gunzip"},
      {"\xFD\x37zXZ", "it is packed with xz; unpack it, or use gzip"},
      {"\x28\xB5\x2F\xFD", "it is packed with zstd; unpack it, or use gzip"},
      {"version https://git-lfs", "it is a Git LFS pointer; fetch the data with git lfs pull"},
  }};
  for (const auto& [magic, advice] : kOthers) {
    if (head.starts_with(magic)) {
      refuse_file(bytes.name, std::string(advice));
    }
  }
  const auto extension = loose_key(std::filesystem::path(bytes.name).extension().string());
  if (extension == ".safetensors" || extension == ".npy" || extension == ".npz") {
    refuse_file(bytes.name, text("it does not begin as a {} file does; write it again", extension));
  }
}

Data with_labels(const Opened& inputs, const Bytes& bytes) {
  const auto arrays = parse_arrays(bytes);
  if (!arrays) {
    refuse_file(bytes.name, "--labels takes an npy, IDX, npz or safetensors file; for a table, use --target");
  }
  const auto labels = choose_labels(bytes.name, *arrays, inputs);
  auto description = inputs.data.description();
  description.header.targets = labels.no_rows();
  return {[data = inputs.data, array = labels](const Data::Visitor& visit) {
            ArrayCursor cursor(array, {.first = data.description().first_row, .count = *data.description().rows});
            data.for_each([&](const Batch& batch) {
              visit({.inputs = batch.inputs, .targets = cursor.next(batch.inputs.tensors[0].size(0))});
            });
          },
          std::move(description)};
}

}  // namespace

std::optional<std::vector<Array>> parse_arrays(const Bytes& bytes) {
  const auto head = bytes.head(32);
  if (head.empty()) {
    refuse_file(bytes.name, "it is empty");
  }
  if (head.starts_with("\x93NUMPY")) {
    return std::vector{parse_npy(bytes)};
  }
  // An IDX file can look like this too, but its third and fourth bytes would mean a header past the limit.
  if (head.size() > 8 && head.substr(5, 4) == "\0\0\0{"sv && !(head.starts_with("\0\0"sv) && head[3] != 0)) {
    return parse_safetensors(bytes);
  }
  if (head.starts_with("PK\3\4") || head.starts_with("PK\5\6")) {
    return parse_npz(bytes);
  }
  if (head.starts_with("\0\0"sv)) {
    return std::vector{parse_idx(bytes)};
  }
  refuse_other_formats(bytes, head);
  return {};
}

Data read_bytes(const Bytes& bytes, const ReadOptions& options) {
  if (!options.labels.empty() && !options.targets.empty()) {
    fail(ErrorCode::invalid_argument, "--labels and --target both name the targets; give one of them");
  }
  std::set<std::string> classes;
  for (const auto& name : options.classes) {
    if (name.empty() || !classes.insert(name).second) {
      fail(ErrorCode::invalid_argument, "--classes must give each class a name of its own, unlike '{}'", name);
    }
  }
  const auto content = unpacked(bytes);
  const auto arrays = parse_arrays(content);
  const auto opened = arrays ? read_arrays(content.name, *arrays, options) : read_table(content, options);
  auto data = opened.data;
  std::vector files{bytes};
  if (options.with_targets && !options.labels.empty()) {
    data = with_labels(opened, unpacked(files.emplace_back(Bytes::of_file(options.labels))));
  }
  if (options.with_targets && (arrays || !options.labels.empty())) {
    data = with_classes_by_name(data);
  }
  if (!options.shard) {
    return data;
  }
  auto description = data.description();
  description.shard = *options.shard;
  description.checksum = checksum_of(files, choice_of_columns(options, description));
  return {[data](const Data::Visitor& visit) { data.for_each(visit); }, std::move(description)};
}

}  // namespace detail

Data read_data(const std::filesystem::path& path, const ReadOptions& options) {
  return detail::read_bytes(detail::Bytes::of_file(path), options);
}

}  // namespace laplace
