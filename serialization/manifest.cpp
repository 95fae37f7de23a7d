#include "serialization/manifest.h"

#include <algorithm>
#include <cereal/archives/portable_binary.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

#include "core/text.h"

namespace laplace::detail {
namespace {

constexpr std::size_t most_axes = 32;

/// Reads cereal's binary form, but checks each count first: cereal itself would allocate whatever the file declares.
class BoundedReader {
 public:
  explicit BoundedReader(std::string_view bytes)
      : size_(bytes.size()), stream_(std::string(bytes)), archive_(stream_) {}

  std::uint8_t byte() {
    std::uint8_t value = 0;
    archive_(value);
    return value;
  }

  /// Reads a list's length. Throws invalid_file unless the remaining bytes can hold that many items of `item_bytes`.
  std::size_t count(std::size_t item_bytes) {
    cereal::size_type declared = 0;
    archive_(cereal::make_size_tag(declared));
    if (declared > left() / item_bytes) {
      fail(ErrorCode::invalid_file, "its manifest declares {} items where {} bytes are left", declared, left());
    }
    return declared;
  }

  template <typename Container>
  Container numbers() {
    Container values(count(sizeof(typename Container::value_type)), 0);
    archive_(cereal::binary_data(values.data(), values.size() * sizeof(values[0])));
    return values;
  }

  Record::Strings strings() {
    Record::Strings values(count(sizeof(cereal::size_type)));
    std::ranges::generate(values, [this] { return numbers<std::string>(); });
    return values;
  }

  std::size_t left() { return size_ - static_cast<std::size_t>(stream_.tellg()); }

 private:
  std::size_t size_;
  std::istringstream stream_;
  cereal::PortableBinaryInputArchive archive_;
};

Record::Value read_value(BoundedReader& reader, const std::string& key,
                         const std::function<at::Tensor(const TensorHeader&)>& next_tensor) {
  const auto kind = reader.byte();
  if (kind == 0) {
    return reader.numbers<Record::Integers>();
  }
  if (kind == 1) {
    return reader.numbers<Record::Reals>();
  }
  if (kind == 2) {
    return reader.strings();
  }
  const auto type = kind == 3 ? reader.byte() : stored_types.size();
  auto shape = type < stored_types.size() ? reader.numbers<Record::Integers>() : Record::Integers{-1};
  if (shape.size() > most_axes || std::ranges::any_of(shape, [](std::int64_t size) { return size < 0; })) {
    fail(ErrorCode::invalid_file, "its entry '{}' has an unknown type or an impossible shape", key);
  }
  return next_tensor({.dtype = stored_types[type], .shape = std::move(shape)});
}

}  // namespace

std::string write_manifest(const Record& record) {
  std::ostringstream stream;
  {
    cereal::PortableBinaryOutputArchive archive(stream, cereal::PortableBinaryOutputArchive::Options::LittleEndian());
    archive(cereal::make_size_tag(static_cast<cereal::size_type>(record.values().size())));
    for (const auto& [key, value] : record.values()) {
      archive(key, static_cast<std::uint8_t>(value.index()));
      if (const auto* tensor = std::get_if<at::Tensor>(&value)) {
        const auto* type = std::ranges::find(stored_types, tensor->scalar_type());
        if (type == stored_types.end() || tensor->layout() != at::kStrided || tensor->sizes().size() > most_axes) {
          fail(ErrorCode::unsupported_network,
               "'{}' is a {} tensor of a kind that cannot be stored; make it dense and real", key,
               dtype_text(tensor->scalar_type()));
        }
        archive(static_cast<std::uint8_t>(type - stored_types.begin()), tensor->sizes().vec());
      } else if (const auto* integers = std::get_if<Record::Integers>(&value)) {
        archive(*integers);
      } else if (const auto* reals = std::get_if<Record::Reals>(&value)) {
        archive(*reals);
      } else {
        archive(std::get<Record::Strings>(value));
      }
    }
  }
  return stream.str();
}

Record read_manifest(std::string_view bytes, const std::function<at::Tensor(const TensorHeader&)>& next_tensor) {
  try {
    BoundedReader reader(bytes);
    Record record;
    for (auto entries = reader.count(2 * sizeof(cereal::size_type)); entries > 0; --entries) {
      const auto key = reader.numbers<std::string>();
      record.require(!record.has(key), key);
      record.put(key, read_value(reader, key, next_tensor));
    }
    if (reader.left() > 0) {
      fail(ErrorCode::invalid_file, "its manifest has {} bytes after its last entry", reader.left());
    }
    return record;
  } catch (const cereal::Exception&) {
    fail(ErrorCode::invalid_file, "its manifest ends in the middle of an entry");
  }
}

}  // namespace laplace::detail
