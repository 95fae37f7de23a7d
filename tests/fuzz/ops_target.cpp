// The arguments of each op that a stored program may hold, which the archive target would reach too slowly.
// An input is one call, as op_call.h describes.
#include <ATen/core/jit_type.h>

#include <algorithm>
#include <array>

#include "core/text.h"
#include "fuzz/memory.h"
#include "fuzz/op_call.h"
#include "fuzz/target.h"
#include "fuzz/words.h"
#include "model/ops/builtins.h"
#include "model/ops/op_table.h"
#include "serialization/manifest.h"

namespace laplace::fuzz {
namespace {

using detail::is_one_of;
using Kind = c10::TypeKind;

// LibTorch is not instrumented. So that the search gets past a kernel's checks, each new refusal counts as coverage.
[[gnu::section("__libfuzzer_extra_counters"), gnu::used]] std::array<std::uint8_t, 1U << 17U> answers_seen;

void note_answer(std::string_view call, std::string answer) {
  // Up to the first detail, which may be a size, a type or a part of the input.
  answer.erase(0, answer.starts_with("the network failed") ? answer.find(": ") + 2 : 0);
  answer =
      answer.substr(0, std::min({answer.find_first_of("'\"[:-0123456789", 10), answer.find("got"), std::size_t{60}}));
  answers_seen[std::hash<std::string>()(answer.append(call.substr(0, call.find(' ')))) % answers_seen.size()] = 1;
}

Outcome run_ops(std::string_view call) {
  if (const std::string name(call.substr(0, call.find(' ')));
      !detail::find_op(name) && detail::find_builtin(name) == nullptr) {
    return Outcome::foreign;
  }
  auto outcome = Outcome::refused;
  on_small_host(/*fenced=*/true, [&] {
    try {
      run_op_call(call);
      note_answer(call, "");
      outcome = Outcome::accepted;
    } catch (const std::exception& error) {  // the public calls turn any of these into an Error
      note_answer(call, detail::reason(error));
    }
  });
  return outcome;
}

/// Tensors with every size 2 fit most ops, if their rank is right.
std::string likely_tensor(std::string_view op, std::string_view name) {
  const auto dimensions = op.find("1d") != op.npos   ? 1U
                          : op.find("2d") != op.npos ? 2U
                          : op.find("3d") != op.npos ? 3U
                                                     : 0U;
  const bool is_vector = is_one_of(name, "bias running_mean running_var vec vec1 vec2 offsets repeats b_ih b_hh") ||
                         (name == "weight" && op.ends_with("_norm")) || (name == "index" && op.starts_with("index"));
  const auto* dtype = is_one_of(name, "index indices offsets repeats lengths batch_sizes") ? "int64"
                      : is_one_of(name, "mask condition")                                  ? "bool"
                                                                                           : "float32";
  return detail::text("{}:{}", dtype, joined(std::vector<std::string>(is_vector ? 1 : 2 + dimensions, "2"), 'x'));
}

std::string likely_value(std::string_view op, const c10::Argument& argument, const c10::Type& type) {
  switch (type.kind()) {
    case Kind::TensorType:
      return likely_tensor(op, argument.name());
    case Kind::OptionalType:
      return likely_value(op, argument, *type.containedType(0));
    case Kind::ListType: {
      const auto item = likely_value(op, argument, *type.containedType(0));
      const auto count = static_cast<std::size_t>(argument.N().value_or(2));
      return "[" + joined(std::vector(count, item), ',') + "]";
    }
    case Kind::BoolType:
      return "false";
    case Kind::FloatType:
      return "0.0";
    case Kind::StringType:
      return "'sum";
    case Kind::ScalarTypeType:
      return "6";
    default:
      return is_one_of(argument.name(), "padding output_padding") ? "0" : "1";
  }
}

std::vector<std::string> ops_seeds() {
  std::vector<std::string> calls;
  const c10::IValue none;
  for (const auto& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (op && detail::op_refusal(op->schema(), [&](auto) { return &none; }).empty()) {
      auto& call = calls.emplace_back(detail::full_name(op->schema()));
      for (const auto& argument : op->schema().arguments()) {
        if (!argument.default_value() && !detail::is_placement(argument)) {
          call += detail::text(" {}={}", argument.name(),
                               likely_value(detail::base_name(name.name), argument, *argument.real_type()));
        }
      }
    }
  }
  for (const auto& builtin : detail::number_builtins()) {
    calls.push_back(std::string(builtin.name) + std::string(" 0=3 1=2 2=1").substr(0, 4 * builtin.least_operands));
  }
  for (const auto& builtin : detail::sequence_builtins()) {
    calls.push_back(detail::text("{} 0=[1,2]{:.{}}", builtin.name, " 1=1 2=1 3=1",
                                 4 * (std::max<std::size_t>(builtin.least_operands, 1) - 1)));
  }
  // Those that no guess comes near.
  // NOLINTBEGIN(bugprone-suspicious-missing-comma): long calls take two lines
  calls.insert(
      calls.end(),
      {"tensor 0=[1,2]", "tolist 0=float32:2x2", "size 0=float32:2 1=0",
       "aten::convolution input=float32:2x2x3x3 weight=float32:2x2x2x2 bias=none stride=[1,1] padding=[0,0] "
       "dilation=[1,1] transposed=false output_padding=[0,0] groups=1",
       "aten::lstm.input input=float32:2x2x2 hx=[float32:1x2x2,float32:1x2x2] params=[float32:8x2,float32:8x2] "
       "has_biases=false num_layers=1 dropout=0.0 train=false bidirectional=false batch_first=false",
       "aten::gru.data data=float32:3x2 batch_sizes=int64:3*1 hx=float32:1x1x2 params=[float32:6x2,float32:6x2] "
       "has_biases=false num_layers=1 dropout=0.0 train=false bidirectional=false",
       "aten::rnn_tanh.input input=float32:2x2x2 hx=float32:1x2x2 params=[float32:2x2,float32:2x2] "
       "has_biases=false num_layers=1 dropout=0.0 train=false bidirectional=false batch_first=false",
       "aten::lstm_cell input=float32:2x2 hx=[float32:2x2,float32:2x2] w_ih=float32:8x2 w_hh=float32:8x2",
       "aten::_pack_padded_sequence input=float32:2x2x2 lengths=int64:2*2 batch_first=false",
       "aten::embedding_bag weight=float32:2x2 indices=int64:4 offsets=int64:2",
       "aten::scaled_dot_product_attention query=float32:2x2x2x2 key=float32:2x2x2x2 value=float32:2x2x2x2",
       "aten::grid_sampler input=float32:2x2x2x2 grid=float32:2x2x2x2 interpolation_mode=0 padding_mode=0 "
       "align_corners=false",
       "aten::einsum equation='ab,bc->ac tensors=[float32:2x2,float32:2x2]",
       "aten::stft self=float32:16 n_fft=4 return_complex=true", "aten::istft self=complex64:3x4 n_fft=4"});
  // NOLINTEND(bugprone-suspicious-missing-comma)
  std::ranges::sort(calls);
  return calls;
}

std::string changed_tensor(const std::string& old, Dice& dice) {
  const auto colon = old.find(':');
  const auto end = std::min(old.find_first_of("*~^", colon), old.size());
  auto dtype = old.substr(0, colon);
  auto sizes = split(old.substr(colon + 1, end - colon - 1), 'x');
  auto ending = old.substr(end);
  const auto size = std::to_string(dice.among(std::array{0, 0, 1, 1, 2, 3, 4, 17, 40}));
  const auto axis = static_cast<std::ptrdiff_t>(dice.below(sizes.size()));
  if (const auto choice = dice.below(8); choice == 0) {
    dtype = detail::dtype_text(dice.among(detail::stored_types));
  } else if (choice == 1) {
    ending = dice.one_in(2) ? detail::text("*{}", dice.integer()) : detail::text("*{}", dice.real());
  } else if (choice == 2) {
    ending = dice.among(std::array{"", "~", "^"});
  } else if (choice == 3 || sizes.empty()) {
    sizes.insert(sizes.begin() + axis, dice.one_in(32) ? dice.below(70) : 1, dice.one_in(2) ? "1" : size);
  } else if (choice == 4) {
    sizes.erase(sizes.begin() + axis);
  } else {
    sizes[axis] = size;
  }
  return dtype + ":" + joined(sizes, 'x') + ending;
}

std::string changed_value(const std::string& old, Dice& dice) {
  static const auto strings = split(
      "sum mean prod amax amin add multiply floor trunc tanh none constant reflect replicate circular same valid fro "
      "nuc ortho forward L U ij xy left right reduced complete r nearest lower midpoint gesvd ...a,a->... aa->a {}",
      ' ');
  if (dice.one_in(40)) {
    return dice.among(std::array{"none", "[]", "1", "0.5", "true", "float32:", "[float32:2]"});
  }
  if (old.starts_with('[')) {
    auto items = split(old.substr(1, old.find(']') - 1), ',');
    const auto place = items.begin() + static_cast<std::ptrdiff_t>(dice.below(items.size()));
    if (items.empty() || dice.one_in(8)) {
      items.insert(place, dice.one_in(16) ? dice.below(70) : 1, items.empty() ? "1" : std::string(*place));
    } else if (dice.one_in(8)) {
      items.erase(place);
    } else if (!place->starts_with('[')) {
      *place = changed_value(*place, dice);
      std::fill(place, dice.one_in(4) ? items.end() : place, std::string(*place));
    }
    return "[" + joined(items, ',') + "]";
  }
  if (old.starts_with('\'')) {
    return "'" + dice.among(strings);
  }
  if (old.find(':') != std::string::npos) {
    return changed_tensor(old, dice);
  }
  if (old == "true" || old == "false") {
    return old == "true" ? "false" : "true";
  }
  return old.find_first_of(".en") == std::string::npos ? std::to_string(dice.integer())
                                                       : detail::text("{:#}", dice.real());
}

/// Changes one argument, and now and then all that were equal to it, so that they still fit each other.
std::string mutate_ops(std::string call, Dice& dice) {
  auto words = split(call, ' ');
  if (const auto op = words.empty() ? std::nullopt : detail::find_op(words[0]);
      op && !op->schema().arguments().empty()) {
    const auto& argument = dice.among(op->schema().arguments());
    if (const auto label = " " + argument.name() + "="; call.find(label) == std::string::npos) {
      return call + label + likely_value(detail::base_name(words[0]), argument, *argument.real_type());
    }
  }
  if (words.size() < 2) {
    return call;
  }
  const auto value_of = [](const std::string& word) { return word.substr(word.find('=') + 1); };
  const auto& chosen = words[1 + dice.below(words.size() - 1)];
  const auto old = value_of(chosen);
  const auto value = changed_value(old, dice);
  const bool all = dice.one_in(3);
  for (auto& word : words) {
    if (&word == &chosen || (all && value_of(word) == old)) {
      word.replace(word.find('=') + 1, std::string::npos, value);
    }
  }
  return joined(words, ' ');
}

}  // namespace

const Target ops_target{"ops", 1024, run_ops, ops_seeds, mutate_ops};

}  // namespace laplace::fuzz
