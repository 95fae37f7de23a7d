#pragma once

#include <ATen/core/Tensor.h>

#include <cfloat>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace laplace::detail {

/// Named values: what an archive holds. A reader gets what it asks for, or an invalid_file error.
class Record {
 public:
  using Integers = std::vector<std::int64_t>;
  using Reals = std::vector<double>;
  using Strings = std::vector<std::string>;
  using Value = std::variant<Integers, Reals, Strings, at::Tensor>;

  void put(const std::string& key, Value value);
  void put_integer(const std::string& key, std::int64_t value) { put(key, Integers{value}); }
  void put_real(const std::string& key, double value) { put(key, Reals{value}); }
  void put_string(const std::string& key, std::string value) { put(key, Strings{std::move(value)}); }
  /// Adds each of `part`'s values as "prefix/key".
  void put_part(const std::string& prefix, const Record& part);

  [[nodiscard]] bool has(const std::string& key) const { return values_.contains(key); }
  [[nodiscard]] const Integers& integers(const std::string& key) const;
  [[nodiscard]] const Reals& reals(const std::string& key) const;
  [[nodiscard]] const Strings& strings(const std::string& key) const;
  [[nodiscard]] const at::Tensor& tensor(const std::string& key) const;
  /// A floating-point tensor of this shape, in which -1 stands for any size.
  [[nodiscard]] const at::Tensor& tensor(const std::string& key, at::IntArrayRef shape) const;
  /// The same, with every value in [least, most].
  [[nodiscard]] const at::Tensor& tensor(const std::string& key, at::IntArrayRef shape, double least,
                                         double most = DBL_MAX) const;
  /// One integer in [least, most].
  [[nodiscard]] std::int64_t integer(const std::string& key, std::int64_t least = 0,
                                     std::int64_t most = INT64_MAX) const;
  /// One finite number.
  [[nodiscard]] double real(const std::string& key) const;
  [[nodiscard]] const std::string& string(const std::string& key) const;
  /// What put_part added; empty if nothing was.
  [[nodiscard]] Record part(const std::string& prefix) const;

  /// The same as tensor and part, but they remove what they give, so that its memory can be freed.
  at::Tensor take(const std::string& key, at::IntArrayRef shape);
  Record take_part(const std::string& prefix);

  /// Adds each of `other`'s tensors to the one of its key, if there is one. Throws invalid_file if their shapes differ.
  void add(const Record& other);
  /// With `change` applied to each value. Throws invalid_file unless all are tensors.
  [[nodiscard]] Record with_each(const std::function<at::Tensor(const at::Tensor&)>& change) const;
  /// The first key whose value is not the same in both.
  [[nodiscard]] std::optional<std::string> first_difference(const Record& other) const;

  [[nodiscard]] const std::map<std::string, Value>& values() const { return values_; }

  /// Throws invalid_file, naming the entry, unless `valid`.
  void require(bool valid, const std::string& key) const;

 private:
  template <typename T>
  const T& get(const std::string& key) const;

  std::map<std::string, Value> values_;
  std::string place_;  // the prefixes that lead here, for messages
};

}  // namespace laplace::detail
