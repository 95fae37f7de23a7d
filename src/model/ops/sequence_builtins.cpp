#include <ATen/core/jit_type.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "model/ops/builtins.h"

// A program from a file must not be able to build a cycle, or nest without end. So a list stops being changeable when
// it is put into another one, and that is when its depth is checked. A dictionary is a list of keys and values in turn.
namespace laplace::detail {
namespace {

constexpr int deepest_sequence = 8;

// The element type only tells the two kinds of sequence apart.
c10::TypePtr unchangeable_mark() {
  return c10::AnyTupleType::get();
}

void freeze_within(const c10::IValue& value, int depth, std::size_t& seen) {
  if (!value.isList()) {
    return;
  }
  seen += value.toListRef().size();
  TORCH_CHECK(depth < deepest_sequence && seen <= longest_sequence, "a nested sequence is too deep or too long");
  if (is_changeable(value)) {
    value.toList().unsafeSetElementType(unchangeable_mark());
  }
  for (const auto& item : value.toListRef()) {
    freeze_within(item, depth + 1, seen);
  }
}

// The list, ready to take `items`.
c10::impl::GenericList opened(const c10::IValue& list, Operands items = {}) {
  std::size_t seen = 0;
  for (const auto& item : items) {
    freeze_within(item, 1, seen);
  }
  TORCH_CHECK(is_changeable(list), "the network changes a list that is an attribute, or part of another list");
  TORCH_CHECK(list.toListRef().size() + items.size() <= longest_sequence, "a sequence is too long");
  return list.toList();
}

c10::IValue extended(const c10::IValue& list, Operands items) {
  const auto copy = items.vec();  // they may be the list's own
  const auto target = opened(list, copy);
  for (const auto& item : copy) {
    target.push_back(item);
  }
  return list;
}

std::int64_t length_of(const c10::IValue& value) {
  if (value.isTensor()) {
    return value.toTensor().size(0);
  }
  return static_cast<std::int64_t>(value.isString() ? value.toStringRef().size() : value.toListRef().size());
}

std::size_t position_in(const c10::IValue& sequence, const c10::IValue& index) {
  const auto length = std::ssize(sequence.toListRef());
  const auto given = index.toInt();
  TORCH_CHECK(given >= -length && given < length, "index ", given, " is outside a sequence of ", length);
  return static_cast<std::size_t>(given < 0 ? given + length : given);
}

c10::IValue sequence_of_length(Operands x) {
  TORCH_CHECK(length_of(x[0]) == x[1].toInt(), "expected ", x[1].toInt(), " values, and got ", length_of(x[0]));
  return x[0];
}

c10::IValue slice_sequence(Operands x) {
  const auto items = x[0].toListRef();
  const auto length = std::ssize(items);
  const auto step = std::clamp(x[3].toInt(), -length - 1, length + 1);
  TORCH_CHECK(step != 0, "a slice has a step of zero");
  const std::int64_t low = step > 0 ? 0 : -1;
  const auto high = low + length;
  const auto bound = [&](const c10::IValue& given, std::int64_t otherwise) {
    return given.isNone() ? otherwise : std::clamp(given.toInt() + (given.toInt() < 0 ? length : 0), low, high);
  };
  const auto end = bound(x[2], step > 0 ? high : low);
  std::vector<c10::IValue> result;
  for (auto i = bound(x[1], step > 0 ? low : high); step > 0 ? i < end : i > end; i += step) {
    result.push_back(items[static_cast<std::size_t>(i)]);
  }
  return list_of(result);
}

c10::IValue concatenate_sequences(Operands x) {
  if (!x[0].isString()) {
    return extended(list_of(x[0].toListRef()), x[1].toListRef());
  }
  TORCH_CHECK(x[0].toStringRef().size() + x[1].toStringRef().size() <= longest_sequence, "a string is too long");
  return x[0].toStringRef() + x[1].toStringRef();
}

c10::IValue repeat_sequence(Operands x) {
  auto result = list_of({});
  for (std::int64_t i = 0; i < x[1].toInt() && !x[0].toListRef().empty(); ++i) {
    extended(result, x[0].toListRef());
  }
  return result;
}

c10::IValue sequence_contains(Operands x) {
  return std::ranges::any_of(x[0].toListRef(), [&](const auto& item) { return equal_values(item, x[1]); });
}

c10::IValue set_item(Operands x) {
  opened(x[0], x[2]).set(position_in(x[0], x[1]), x[2]);
  return x[0];
}

c10::IValue insert_item(Operands x) {
  const auto list = opened(x[0], x[2]);
  const auto length = length_of(x[0]);
  const auto index = x[1].toInt();
  list.insert(list.begin() + std::clamp<std::int64_t>(index < 0 ? index + length : index, 0, length), x[2]);
  return {};
}

c10::IValue pop_item(Operands x) {
  const auto list = opened(x[0]);
  const auto position = position_in(x[0], x[1]);
  auto item = list.get(position);
  list.erase(list.begin() + static_cast<std::ptrdiff_t>(position));
  return item;
}

c10::IValue reverse_items(Operands x) {
  const auto list = opened(x[0]);
  const auto items = x[0].toListRef().vec();
  for (std::size_t i = 0; i < items.size(); ++i) {
    list.set(i, items[items.size() - 1 - i]);
  }
  return {};
}

// Where the key's value is, or 0.
std::size_t find_entry(const c10::IValue& dictionary, const c10::IValue& key) {
  const auto items = dictionary.toListRef();
  for (std::size_t i = 1; i < items.size(); i += 2) {
    if (equal_values(items[i - 1], key)) {
      return i;
    }
  }
  return 0;
}

c10::IValue get_entry(Operands x) {
  const auto position = find_entry(x[0], x[1]);
  TORCH_CHECK(position != 0, "a dictionary has no key '", x[1].isString() ? x[1].toStringRef() : "", "'");
  return x[0].toListRef()[position];
}

c10::IValue set_entry(Operands x) {
  const auto position = static_cast<std::int64_t>(find_entry(x[0], x[1]));
  return position == 0 ? extended(x[0], x.slice(1)) : set_item({x[0], position, x[2]});
}

// Only strings and integers are spelled out: they make keys, while the rest only ever makes messages.
c10::IValue format_string(Operands x) {
  auto result = x[0].toStringRef();
  std::size_t place = 0;
  for (const auto& item : x.slice(1)) {
    place = result.find("{}", place);
    TORCH_CHECK(place != std::string::npos && result.size() <= longest_sequence, "a string cannot be formatted");
    const auto other = item.isInt() ? std::to_string(item.toInt()) : "...";
    const auto& word = item.isString() ? item.toStringRef() : other;
    result.replace(place, 2, word);
    place += word.size();
  }
  return result;
}

constexpr auto sharing_effect = Builtin::Effect::shares;
constexpr auto writing_effect = Builtin::Effect::writes;

constexpr auto sequence_table = std::to_array<Builtin>({
    {"tuple", 0, Builtin::many, tuple_of, sharing_effect},
    {"list", 0, Builtin::many, list_of, sharing_effect},
    {"copy", 1, 1, [](Operands x) { return list_of(x[0].toListRef()); }, sharing_effect},
    {"sized", 2, 2, sequence_of_length, sharing_effect},
    {"getitem", 2, 2, [](Operands x) { return x[0].toListRef()[position_in(x[0], x[1])]; }, sharing_effect},
    {"slice", 4, 4, slice_sequence, sharing_effect},
    {"concat", 2, 2, concatenate_sequences, sharing_effect},
    {"repeat", 2, 2, repeat_sequence, sharing_effect},
    {"len", 1, 1, [](Operands x) -> c10::IValue { return length_of(x[0]); }},
    {"contains", 2, 2, sequence_contains},
    {"append", 2, 2, [](Operands x) { return extended(x[0], x[1]); }, writing_effect},
    {"extend", 2, 2, [](Operands x) { return extended(x[0], x[1].toListRef()); }, writing_effect},
    {"setitem", 3, 3, set_item, writing_effect},
    {"insert", 3, 3, insert_item, writing_effect},
    {"pop", 2, 2, pop_item, writing_effect},
    {"reverse", 1, 1, reverse_items, writing_effect},
    {"has_entry", 2, 2, [](Operands x) -> c10::IValue { return find_entry(x[0], x[1]) != 0; }},
    {"get_entry", 2, 2, get_entry, sharing_effect},
    {"set_entry", 3, 3, set_entry, writing_effect},
    {"format", 1, Builtin::many, format_string},
});

}  // namespace

std::span<const Builtin> sequence_builtins() {
  return sequence_table;
}

bool is_changeable(const c10::IValue& value) {
  return value.isList() && value.toList().elementType()->kind() == c10::TypeKind::AnyType;
}

c10::IValue list_of(Operands items) {
  return extended(c10::impl::GenericList(c10::AnyType::get()), items);
}

c10::IValue tuple_of(Operands items) {
  auto result = list_of(items);
  result.toList().unsafeSetElementType(unchangeable_mark());
  return result;
}

}  // namespace laplace::detail
