#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "core/text.h"
#include "model/ops/builtins.h"
#include "model/ops/op_table.h"
#include "model/program/graph.h"

// The stored form, which docs/program.md specifies: one stream of integers, with strings and reals in pools. Values are
// not named where they are made: they count up in the order of the stream.
namespace laplace::detail {
namespace {

constexpr std::int64_t program_version = 1;
constexpr std::int64_t most_values = 1 << 24;
constexpr std::size_t string_bytes_per_integer = 64;

enum class ConstantTag : std::uint8_t { none, truth, integer, real, complex, string, tuple };

class GraphWriter {
 public:
  explicit GraphWriter(const Graph& graph) : numbers_(graph.value_count) {
    put(graph.batch.least);
    put(graph.batch.most);
    put_each(graph.inputs, [&](const auto& input) { put_input(input); });
    std::size_t index = 0;
    put_each(graph.tensors, [&](const auto& tensor) {
      record_.put(text("tensors/{}", index++), tensor.named.value.detach());
      put_tensor(tensor);
    });
    put_each(graph.constants, [&](const auto& constant) {
      put_constant(constant.second);
      numbers_[constant.first] = next_number_++;
    });
    put_block(graph.body);
    for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
      if (const auto& input = graph.inputs[i]; input.traced_shape) {
        record_.put(text("traced/{}/shape", i), *input.traced_shape);
      } else if (input.is_traced) {
        record_.put_integer(text("traced/{}/unknown", i), 1);
      }
    }
    if (!without_autocast_.empty()) {
      record_.put("no_autocast", without_autocast_);
    }
    if (!graph.warnings.empty()) {
      record_.put("warnings", graph.warnings);
    }
  }

  Record finish() && {
    record_.put_integer("version", program_version);
    record_.put("code", std::move(code_));
    record_.put("strings", std::move(strings_));
    record_.put("reals", std::move(reals_));
    return std::move(record_);
  }

 private:
  template <typename Number>
  void put(Number number) {
    code_.push_back(static_cast<std::int64_t>(number));
  }

  template <typename Items, typename Put>
  void put_each(const Items& items, const Put& put_item) {
    put(items.size());
    for (const auto& item : items) {
      put_item(item);
    }
  }

  void put_string(const std::string& string) {
    const auto [place, is_new] = string_places_.try_emplace(string, strings_.size());
    if (is_new) {
      strings_.push_back(string);
    }
    put(place->second);
  }

  void put_real(double real) {
    put(reals_.size());
    reals_.push_back(real);
  }

  void put_input(const InputSpec& input) {
    put_string(input.name);
    put(input.optional);
    put(input.dtype ? static_cast<int>(*input.dtype) : -1);
    put(input.shape.has_value());
    if (input.shape) {
      put_each(*input.shape, [&](auto size) { put(size); });
    }
  }

  void put_tensor(const GraphTensor& tensor) {
    put(tensor.role);
    put_string(tensor.named.name);
    put(tensor.named.trainable);
    put_each(tensor.named.aliases, [&](const auto& alias) { put_string(alias); });
    numbers_[tensor.id] = next_number_++;
  }

  void put_constant(const c10::IValue& value) {
    if (value.isNone()) {
      put(ConstantTag::none);
    } else if (value.isBool()) {
      put(ConstantTag::truth);
      put(value.toBool());
    } else if (value.isInt()) {
      put(ConstantTag::integer);
      put(value.toInt());
    } else if (value.isDouble()) {
      put(ConstantTag::real);
      put_real(value.toDouble());
    } else if (value.isComplexDouble()) {
      put(ConstantTag::complex);
      put_real(value.toComplexDouble().real());
      put_real(value.toComplexDouble().imag());
    } else if (value.isString()) {
      put(ConstantTag::string);
      put_string(value.toStringRef());
    } else {
      put(ConstantTag::tuple);
      put_each(value.toListRef(), [&](const auto& item) { put_constant(item); });
    }
  }

  void put_made(const Values& values) {
    put_each(values, [&](auto value) { numbers_[value] = next_number_++; });
  }

  void put_used(const Values& values) {
    put_each(values, [&](auto value) { put(numbers_[value]); });
  }

  void put_block(const GraphBlock& block) {
    put_made(block.inputs);
    put_each(block.nodes, [&](const GraphNode& node) {
      if (node.no_autocast) {
        without_autocast_.push_back(std::ssize(code_));
      }
      put_string(node.op);
      put(node.no_grad);
      put_used(node.inputs);
      put_each(node.names, [&](const auto& name) { put_string(name); });
      put_each(node.blocks, [&](const auto& inner) { put_block(inner); });
      put_made(node.outputs);
    });
    put_used(block.outputs);
  }

  Record record_;
  Record::Integers code_;
  Record::Integers without_autocast_;  // where those nodes start in the code
  Record::Strings strings_;
  Record::Reals reals_;
  std::unordered_map<std::string, std::size_t> string_places_;
  Values numbers_;
  ValueId next_number_ = 0;
};

class GraphReader {
 public:
  explicit GraphReader(const Record& record)
      : record_(record),
        code_(record.integers("code")),
        strings_(record.strings("strings")),
        reals_(record.reals("reals")),
        string_bytes_left_(string_bytes_per_integer * code_.size()) {
    for (const auto& string : strings_) {
      string_bytes_left_ += 2 * string.size();
    }
    if (record.has("no_autocast")) {
      without_autocast_.insert(record.integers("no_autocast").begin(), record.integers("no_autocast").end());
    }
    if (record.has("warnings")) {
      graph_.warnings = record.strings("warnings");
    }
  }

  Graph read() && {
    graph_.batch.least = next(1, largest_least_batch);
    graph_.batch.most = next(graph_.batch.least, INT64_MAX);
    repeat([&] { graph_.inputs.push_back(next_input()); });
    repeat([&] { graph_.tensors.push_back(next_tensor()); });
    repeat([&] { graph_.constants.emplace(graph_.value_count++, next_constant(ConstantTag::tuple)); });
    graph_.body = next_block(0);
    record_.require(position_ == code_.size(), "code");
    return std::move(graph_);
  }

 private:
  std::int64_t next(std::int64_t least, std::int64_t most) {
    record_.require(position_ < code_.size() && code_[position_] >= least && code_[position_] <= most, "code");
    return code_[position_++];
  }
  bool next_flag() { return next(0, 1) == 1; }
  std::size_t next_index(std::size_t count) {
    return static_cast<std::size_t>(next(0, static_cast<std::int64_t>(count) - 1));
  }
  double next_real() { return reals_[next_index(reals_.size())]; }

  const std::string& next_string() {
    const auto& string = strings_[next_index(strings_.size())];
    record_.require(string.size() <= string_bytes_left_, "strings");
    string_bytes_left_ -= string.size();
    return string;
  }

  // Each item takes from the stream, so a false count ends with the stream.
  template <typename Read>
  void repeat(const Read& read_item, std::int64_t most = most_values) {
    for (auto count = next(0, most); count > 0; --count) {
      read_item();
    }
  }

  InputSpec next_input() {
    InputSpec input{.name = next_string()};
    input.optional = next_flag();
    if (const auto dtype = next(-1, INT8_MAX); dtype != -1) {
      record_.require(is_storable_dtype(dtype), "code");
      input.dtype = static_cast<at::ScalarType>(dtype);
    }
    if (next_flag()) {
      auto& shape = input.shape.emplace();
      repeat([&] { shape.push_back(next(-1, INT64_MAX)); }, most_program_axes);
    }
    const auto traced = record_.part(text("traced/{}", graph_.inputs.size()));
    input.is_traced = !traced.values().empty();
    if (traced.has("shape")) {
      const auto& shape = input.traced_shape.emplace(traced.integers("shape"));
      traced.require(
          std::ssize(shape) <= most_program_axes && std::ranges::all_of(shape, [](auto size) { return size >= 0; }),
          "shape");
    }
    return input;
  }

  GraphTensor next_tensor() {
    const auto key = text("tensors/{}", graph_.tensors.size());
    const auto& value = record_.tensor(key);
    record_.require(value.defined() && is_storable_dtype(static_cast<int>(value.scalar_type())), key);
    const auto role = static_cast<TensorRole>(next(0, static_cast<int>(TensorRole::constant)));
    Parameter named{next_string(), value.is_inference() ? value.clone() : value.detach(), next_flag()};
    repeat([&] { named.aliases.push_back(next_string()); });
    record_.require(role == TensorRole::constant || tensor_names_.insert(named.name).second, "strings");
    return {graph_.value_count++, role, std::move(named)};
  }

  c10::IValue next_constant(ConstantTag last_allowed) {
    switch (static_cast<ConstantTag>(next(0, static_cast<int>(last_allowed)))) {
      case ConstantTag::none:
        return {};
      case ConstantTag::truth:
        return next_flag();
      case ConstantTag::integer:
        return next(INT64_MIN, INT64_MAX);
      case ConstantTag::real:
        return next_real();
      case ConstantTag::complex:
        return c10::complex<double>{next_real(), next_real()};
      case ConstantTag::string:
        return next_string();
      case ConstantTag::tuple:
        break;
    }
    std::vector<c10::IValue> items;
    repeat([&] { items.push_back(next_constant(ConstantTag::string)); }, longest_sequence);
    return tuple_of(items);
  }

  // These take nothing from the stream, but no valid program has more values than integers.
  Values next_made() {
    Values values;
    repeat([&] { values.push_back(graph_.value_count++); },
           std::min(most_values, std::ssize(code_)) - static_cast<std::int64_t>(graph_.value_count));
    return values;
  }

  Values next_used() {
    Values values;
    repeat([&] { values.push_back(next_index(graph_.value_count)); });
    return values;
  }

  GraphBlock next_block(int depth) {
    record_.require(depth <= deepest_block, "code");
    GraphBlock block;
    block.inputs = next_made();
    repeat([&] {
      const bool no_autocast = without_autocast_.contains(static_cast<std::int64_t>(position_));
      GraphNode node{.op = next_string(), .no_autocast = no_autocast};
      node.no_grad = next_flag();
      node.inputs = next_used();
      repeat([&] { node.names.push_back(next_string()); });
      repeat([&] { node.blocks.push_back(next_block(depth + 1)); }, 2);
      node.outputs = next_made();
      block.nodes.push_back(std::move(node));
    });
    block.outputs = next_used();
    return block;
  }

  const Record& record_;
  const Record::Integers& code_;
  const Record::Strings& strings_;
  const Record::Reals& reals_;
  std::size_t position_ = 0;
  std::size_t string_bytes_left_;  // a short stream can name one long string many times
  std::set<std::string> tensor_names_;
  std::set<std::int64_t> without_autocast_;
  Graph graph_;
};

}  // namespace

Record graph_record(const Graph& graph) {
  const c10::InferenceMode usable_by_autograd(false);
  return GraphWriter(graph).finish();
}

Graph read_graph(const Record& record) {
  if (const auto version = record.integer("version", 1); version > program_version) {
    fail(ErrorCode::invalid_file, "its network is stored in version {} of the program format. Update laplace", version);
  }
  const c10::InferenceMode usable_by_autograd(false);
  return GraphReader(record).read();
}

}  // namespace laplace::detail
