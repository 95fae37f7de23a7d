#include "jacobian/flow/axis_rules.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <unordered_map>

#include "model/ops/op_schema.h"

namespace laplace::detail {
namespace {

/// The letters `first`, `first` + 1, … for `count` axes.
Letters letters_from(std::int64_t first, std::int64_t count) {
  Letters letters;
  for (auto letter = first; letter < first + count; ++letter) {
    letters.push_back(static_cast<std::int16_t>(letter < 0 ? no_letter : letter));
  }
  return letters;
}

/// The last of `letters`, for a tensor with `rank` axes that is broadcast against them.
Letters right_aligned(const Letters& letters, std::int64_t rank) {
  Letters own(static_cast<std::size_t>(rank), no_letter);
  std::copy_n(letters.rbegin(), std::min(letters.size(), own.size()), own.rbegin());
  return own;
}

Shape integers_of(const c10::IValue& value) {
  return value.isInt() ? Shape{value.toInt()} : value.isIntList() ? value.toIntVector() : Shape();
}

/// Writes the rule of one call. The first result's axes have the letters 0, 1, … unless a method says otherwise.
class RuleWriter {
 public:
  RuleWriter(const OpCall& call, c10::ArrayRef<Tensor> results, c10::function_ref<bool(const Tensor&)> is_constant)
      : call_(call), results_(results), is_constant_(is_constant), rank_(results.front().dim()) {
    call.for_each_tensor([&](std::size_t place, const Tensor& tensor) {
      if (call.reads_values(place) && !call.op.schema().arguments()[place].is_out()) {
        rule_.operands.push_back({.tensor = tensor, .letters = {}});
        places_.push_back(place);
      }
    });
    for (const auto& result : results) {
      rule_.results.push_back(letters_from(0, result.dim()));
    }
  }

  AxisRule take() && { return std::move(rule_); }

  void reshape() { rule_.keeps_order = true; }

  void pointwise() {
    for (auto& [tensor, letters] : rule_.operands) {
      letters = letters_from(rank_ - tensor.dim(), tensor.dim());
    }
  }

  /// Each value of the first argument gives the result's value, or vector, at the same place.
  void each_value() { leading(call_.tensor(0).dim(), 1); }

  /// Works along the axes that its argument `dim` or `dims` names, and keeps, drops or adds those.
  void along_axes() {
    if (call_.position("other") && !call_.position("dim")) {  // max and min of two tensors
      pointwise();
      return;
    }
    const auto axes = integers_of(call_.argument(call_.position("dims") ? "dims" : "dim"));
    std::int64_t rank = 0;
    for (const auto& operand : rule_.operands) {
      rank = std::max(rank, operand.tensor.dim());
    }
    const auto widest = std::max(rank, rank_);
    auto whole = letters_from(0, widest);
    for (const auto axis : axes) {
      whole[c10::maybe_wrap_dim(axis, widest)] = no_letter;
    }
    if (axes.empty()) {  // all of them
      return;
    }
    auto rest = whole;
    rest.erase(std::remove(rest.begin(), rest.end(), no_letter), rest.end());
    for (auto& [tensor, letters] : rule_.operands) {
      letters = right_aligned(rank == widest ? whole : rest, tensor.dim());
    }
    for (auto& result : rule_.results) {
      result = result.size() == whole.size() ? whole : result.size() == rest.size() ? rest : Letters();
    }
  }

  void concatenation() {
    pointwise();
    rule_.joined = letter_of_axis("dim");
  }

  /// The forms of cat that have no argument for the axis.
  void side_by_side() {
    if (std::ranges::all_of(rule_.operands, [&](const auto& operand) { return operand.tensor.dim() == rank_; })) {
      pointwise();
      rule_.joined = rank_ == 1 ? 0 : 1;
    } else {
      leading(rank_ > 1 ? 1 : 0, 1);
    }
  }

  void repetition() {
    pointwise();
    const auto input = call_.tensor(0);
    for (std::int64_t axis = input.dim() - 1; axis >= 0; --axis) {
      if (const auto own = axis + rank_ - input.dim(); input.size(axis) != results_.front().size(own)) {
        rule_.joined = static_cast<std::int16_t>(own);
      }
    }
  }

  /// gather, and index_select, whose index runs along the chosen axis alone.
  void gathering() {
    if (call_.argument("dim").isNone() || rank_ == 0) {
      return;
    }
    pointwise();
    const auto axis = letter_of_axis("dim");
    std::ranges::replace(rule_.operands[0].letters, axis, no_letter);
    if (auto& index = rule_.operands[1]; index.tensor.dim() == 1) {
      index.letters = {axis};
    }
  }

  /// scatter and its like: `self` stays in place, and the other operands go anywhere along the chosen axis.
  void scattering() {
    const auto axis = letter_of_axis("dim");
    const bool has_flat_index = base_name(call_.op.schema().name()).starts_with("index_");
    for (auto& [tensor, letters] : rule_.operands) {
      letters = letters_from(0, rank_);
      if (&letters == &rule_.operands.front().letters) {
        continue;
      }
      std::ranges::replace(letters, axis, no_letter);
      if (tensor.dim() == rank_ - 1 && !has_flat_index) {  // select_scatter
        letters.erase(letters.begin() + axis);
      } else if (tensor.dim() != rank_) {
        letters.clear();
      }
    }
  }

  /// Works on the last `count` axes of its first `arguments`.
  template <std::int64_t count, std::size_t arguments = 1>
  void on_last_axes() {
    leading(call_.tensor(0).dim() - count, arguments);
  }

  /// Takes a batch along the first axis of its first `arguments`.
  template <std::size_t arguments = 1>
  void on_batch() {
    leading(call_.tensor(0).dim() > 1 ? 1 : 0, arguments);
  }

  /// Pooling and padding, whose name ends in the number of their axes, as in max_pool2d.
  void on_named_axes() {
    const auto name = base_name(call_.op.schema().name());
    leading(call_.tensor(0).dim() - (name[name.find_first_of("123")] - '0'), 2);
  }

  void resampling() { leading(2, 1); }

  void trailing_norm() { leading(rank_ - std::ssize(integers_of(call_.argument("normalized_shape"))), 1); }

  void batch_norm() {
    if (const auto& training = call_.argument("training"); !training.isBool() || !training.toBool()) {
      each_value();
    }
  }

  void padding() {
    each_value();
    const auto margins = integers_of(call_.argument("pad"));
    for (std::size_t i = 0; i < margins.size(); ++i) {
      if (margins[i] != 0) {
        rule_.operands[0].letters.rbegin()[static_cast<std::ptrdiff_t>(i / 2)] = no_letter;
      }
    }
  }

  void convolution() {
    const auto kernel = call_.tensor(1);
    if (kernel.dim() != rank_) {  // one image, with no axis for a batch
      return;
    }
    const auto strides = integers_of(call_.argument("stride"));
    const bool is_unstrided = std::ranges::all_of(strides, [](auto stride) { return stride == 1; });
    auto& letters = rule_.operands[0].letters = letters_from(0, rank_);
    for (std::int64_t axis = 1; axis < rank_; ++axis) {
      letters[axis] = axis > 1 && kernel.size(axis) == 1 && is_unstrided ? letters[axis] : no_letter;
    }
  }

  void embedding() { set(1, letters_from(0, rank_ - 1)); }

  void bags() {
    const auto indices = call_.tensor(1);
    const auto offsets = call_.tensor(2);
    const auto bags = results_.front().size(0);
    const bool are_equal =
        indices.dim() == 1 && bags > 0 && indices.numel() % bags == 0 && is_constant_(offsets) &&
        offsets.slice(0, 0, bags).equal(at::arange(bags, offsets.options()) * (indices.numel() / bags));
    if (are_equal) {
      set(1, {0});
      set(call_.position("per_sample_weights").value_or(1), {0});
      rule_.pooled = 0;
      std::fill(rule_.results.begin() + 1, rule_.results.end(), Letters());
    }
  }

  /// matmul and its special cases, with or without a term to add.
  void product() {
    pointwise();
    const auto count = rule_.operands.size();
    auto& [left, left_letters] = rule_.operands[count - 2];
    auto& [right, right_letters] = rule_.operands[count - 1];
    auto whole = letters_from(0, rank_);  // with the axes that a vector lacks put back
    if (right.dim() == 1) {
      whole.push_back(no_letter);
    }
    if (left.dim() == 1) {
      whole.insert(whole.end() - 1, no_letter);
    }
    left_letters = right_aligned(whole, left.dim());
    left_letters.back() = no_letter;
    right_letters = right_aligned(whole, right.dim());
    right_letters.rbegin()[right.dim() == 1 ? 0 : 1] = no_letter;
  }

  void tensordot() {
    std::int16_t next = 0;
    for (const std::size_t place : {0, 1}) {
      auto& [tensor, letters] = rule_.operands[place];
      letters.assign(tensor.dim(), 0);
      for (const auto axis : integers_of(call_.stack[2 + place])) {
        letters[c10::maybe_wrap_dim(axis, tensor.dim())] = no_letter;
      }
      std::ranges::for_each(letters, [&](auto& letter) { letter = letter == no_letter ? letter : next++; });
    }
  }

  void einsum() {
    auto equation = call_.stack[0].toStringRef();
    std::erase(equation, ' ');
    const auto arrow = equation.find("->");
    const auto read = [](std::string_view term, std::int64_t rank) {
      constexpr std::int64_t after_ellipsis = 256;  // beyond any character
      const auto dots = term.find("...");
      const auto tail = dots == std::string_view::npos ? "" : term.substr(dots + 3);
      Letters letters(term.begin(), term.begin() + std::min(dots, term.size()));
      const auto unnamed = rank - std::ssize(letters) - std::ssize(tail);
      letters.append(letters_from(after_ellipsis - unnamed, unnamed));
      letters.append(tail.begin(), tail.end());
      return letters;
    };
    auto inputs = std::string_view(equation).substr(0, arrow);
    std::string output = arrow == std::string::npos ? "..." : equation.substr(arrow + 2);
    for (char letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
      output.append(std::ranges::count(inputs, letter) == 1 ? 1 : 0, letter);
    }
    rule_.results[0] = read(output, rank_);
    for (auto& [tensor, letters] : rule_.operands) {
      letters = read(inputs.substr(0, inputs.find(',')), tensor.dim());
      inputs.remove_prefix(std::min(inputs.size() - 1, inputs.find(',')) + 1);
    }
  }

  void attention() {
    pointwise();
    for (std::size_t i = 0; i < places_.size(); ++i) {
      auto& letters = rule_.operands[i].letters;
      const std::size_t mixed = places_[i] == 1 || places_[i] == 2 ? 2 : 1;  // keys and values lose their length too
      std::fill_n(letters.rbegin(), std::min(mixed, letters.size()), no_letter);
    }
  }

  /// Two sets of vectors, with a result for each pair.
  void distances() {
    product();
    auto& right = rule_.operands[1].letters;
    std::swap(right.rbegin()[0], right.rbegin()[1]);
  }

  void recurrence() {
    if (call_.position("batch_first") && call_.tensor(0).dim() == 3) {
      const Letters in_middle{no_letter, 0, no_letter};
      const auto sequence = call_.argument("batch_first").toBool() ? Letters{0, no_letter, no_letter} : in_middle;
      set(0, sequence);
      set(1, in_middle);
      std::ranges::fill(rule_.results, in_middle);
      rule_.results[0] = sequence;
    }
  }

  /// x[indices], and x[indices] = values.
  void indexing() {
    const auto self = call_.tensor(0);
    const auto indices = call_.stack[1].toListRef();
    const bool writes = call_.position("values").has_value();
    const auto is_given = [](const c10::IValue& index) { return index.isTensor() && index.toTensor().defined(); };
    if (writes && indices.size() == 1 && is_mask_index(indices[0]) && call_.tensor(2).numel() == 1) {
      leading(rank_, 2);
      return;
    }
    std::int64_t index_rank = 0;
    Shape indexed;
    for (std::int64_t axis = 0; axis < std::ssize(indices); ++axis) {
      if (is_mask_index(indices[axis]) &&
          (indices[axis].toTensor().dim() != 1 || !is_constant_(indices[axis].toTensor()))) {
        return;
      }
      if (is_given(indices[axis])) {
        indexed.push_back(axis);
        index_rank = std::max(index_rank, indices[axis].toTensor().dim());
      }
    }
    auto own = letters_from(0, self.dim());
    auto of_indices = letters_from(self.dim(), index_rank);
    for (const auto axis : indexed) {
      const auto& index = indices[axis].toTensor();
      if (const auto along = counting_axis(index, self.size(axis))) {
        of_indices[*along + index_rank - index.dim()] = own[axis];
      }
    }
    auto picked = own;
    for (const auto axis : Shape(indexed.rbegin(), indexed.rend())) {
      picked.erase(picked.begin() + axis);
    }
    const bool are_adjacent = !indexed.empty() && indexed.back() - indexed.front() + 1 == std::ssize(indexed);
    picked.insert(picked.begin() + (are_adjacent ? indexed.front() : 0), of_indices.begin(), of_indices.end());
    set(0, own);
    set(1, of_indices);
    set(2, picked);
    rule_.results[0] = writes ? own : picked;
  }

 private:
  /// Gives the letters to every tensor of the argument at `place`.
  void set(std::size_t place, const Letters& letters) {
    for (std::size_t i = 0; i < places_.size(); ++i) {
      if (auto& operand = rule_.operands[i]; places_[i] == place) {
        operand.letters = right_aligned(letters, operand.tensor.dim());
      }
    }
  }

  /// The first `axes` of the first `arguments` are those of the results.
  void leading(std::int64_t axes, std::size_t arguments) {
    const auto count = static_cast<std::size_t>(std::ranges::lower_bound(places_, arguments) - places_.begin());
    const auto operands = std::span(rule_.operands.data(), count);
    const auto is_broadcast = [&](const AxisRule::Operand& operand) {
      return operand.tensor.is_floating_point() && operand.tensor.dim() != operands.front().tensor.dim();
    };
    if (std::ranges::none_of(operands, is_broadcast)) {
      for (auto& [tensor, letters] : operands) {
        letters = letters_from(0, axes);
        letters.resize(tensor.dim(), no_letter);
      }
    }
  }

  [[nodiscard]] std::int16_t letter_of_axis(std::string_view argument) const {
    return static_cast<std::int16_t>(c10::maybe_wrap_dim(call_.argument(argument).toInt(), rank_));
  }

  /// The axis along which a constant index is 0, 1, …, size − 1, if its other axes have one value.
  [[nodiscard]] std::optional<std::int64_t> counting_axis(const Tensor& index, std::int64_t size) const {
    for (std::int64_t axis = 0; axis < index.dim() && size > 1 && index.element_size() > 1; ++axis) {
      if (index.size(axis) == size && is_constant_(index) &&
          index.movedim(axis, -1).eq(at::arange(size, index.options())).all().item<bool>()) {
        return axis;
      }
    }
    return std::nullopt;
  }

  const OpCall& call_;
  c10::ArrayRef<Tensor> results_;
  c10::function_ref<bool(const Tensor&)> is_constant_;
  std::int64_t rank_;
  AxisRule rule_;
  c10::SmallVector<std::size_t, 3> places_;  // of each operand among the op's arguments
};

using Method = void (RuleWriter::*)();

/// Ops with LibTorch's tag `pointwise` need no entry.
std::unordered_map<std::string_view, Method> list_methods() {
  std::unordered_map<std::string_view, Method> methods;
  const auto list = [&](Method method, std::string_view names) {
    for (const auto name : words_of(names)) {
      methods.emplace(name, method);
    }
  };
  using Writer = RuleWriter;
  list(&Writer::reshape, "flatten ravel reshape reshape_as unflatten view view_as _unsafe_view squeeze unsqueeze");
  list(
      &Writer::pointwise,
      "__and__ __iand__ __ior__ __ixor__ __or__ __xor__ _to_copy absolute alpha_dropout arccos arccosh arcsin arcsinh "
      "arctan arctan2 arctanh celu clip clone complex contiguous copy detach divide dropout elu elu_backward "
      "feature_alpha_dropout feature_dropout fill fix float_power floor_divide gelu gelu_backward greater "
      "greater_equal hardshrink hardsigmoid hardsigmoid_backward hardswish hardswish_backward hardtanh "
      "hardtanh_backward heaviside isclose leaky_relu leaky_relu_backward less less_equal log_sigmoid masked_fill mish "
      "mish_backward multiply negative not_equal polar relu6 resolve_conj resolve_neg rrelu selu sigmoid_backward "
      "silu_backward softplus softplus_backward softshrink special_erf special_erfc special_erfinv special_exp2 "
      "special_expit special_expm1 special_gammaln special_log1p special_logit special_ndtr special_sinc "
      "special_xlogy square subtract tanh_backward threshold threshold_backward to true_divide type_as where zero");
  list(&Writer::each_value, "bucketize isin one_hot prelu");
  list(
      &Writer::along_axes,
      "_log_softmax _log_softmax_backward_data _safe_softmax _softmax _softmax_backward_data all amax amin aminmax any "
      "argmax argmin argsort cosine_similarity count_nonzero cross cummax cummin cumprod cumsum cumulative_trapezoid "
      "diff fft_fft fft_fft2 fft_fftn fft_fftshift fft_hfft fft_ifft fft_ifft2 fft_ifftn fft_ifftshift fft_ihfft "
      "fft_irfft fft_irfft2 fft_irfftn fft_rfft fft_rfft2 fft_rfftn _fft_c2c _fft_c2r _fft_r2c flip frobenius_norm "
      "glu kthvalue linalg_cross linalg_matrix_norm linalg_norm linalg_vecdot linalg_vector_norm log_softmax "
      "logcumsumexp logsumexp max mean median min mode nanmean nanmedian nansum norm prod repeat_interleave roll "
      "rot90 softmax sort special_log_softmax special_logsumexp special_softmax stack std std_mean sum topk trapezoid "
      "var var_mean");
  list(&Writer::concatenation, "cat concat concatenate");
  list(&Writer::side_by_side, "column_stack hstack");
  list(&Writer::repetition, "repeat tile");
  list(&Writer::gathering, "gather index_select take_along_dim");
  list(&Writer::scattering,
       "index_add index_copy index_fill index_reduce scatter scatter_add scatter_reduce select_scatter slice_scatter");
  list(&Writer::on_last_axes<1>, "linear");
  list(&Writer::on_last_axes<1, 2>, "bilinear pairwise_distance");
  list(&Writer::on_last_axes<2>,
       "det inverse linalg_cholesky linalg_det linalg_eigh linalg_eigvalsh linalg_inv linalg_matrix_exp linalg_pinv "
       "linalg_qr linalg_slogdet linalg_svd linalg_svdvals logdet matrix_exp slogdet tril triu");
  list(&Writer::on_last_axes<3>, "pixel_shuffle pixel_unshuffle");
  list(&Writer::on_batch<>, "affine_grid_generator channel_shuffle group_norm instance_norm native_group_norm stft");
  list(&Writer::on_batch<2>, "grid_sampler gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell");
  list(&Writer::on_last_axes<3>, "im2col");
  list(&Writer::on_last_axes<2>, "col2im istft");
  list(&Writer::on_named_axes,
       "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d "
       "adaptive_max_pool3d avg_pool1d avg_pool2d avg_pool3d max_pool1d max_pool1d_with_indices max_pool2d "
       "max_pool2d_with_indices max_pool3d max_pool3d_with_indices max_unpool2d max_unpool3d reflection_pad1d "
       "reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d replication_pad3d");
  list(&Writer::resampling,
       "_upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_nearest_exact1d _upsample_nearest_exact2d "
       "_upsample_nearest_exact3d upsample_bicubic2d upsample_bilinear2d upsample_linear1d upsample_nearest1d "
       "upsample_nearest2d upsample_nearest3d upsample_trilinear3d");
  list(&Writer::trailing_norm, "layer_norm native_layer_norm rms_norm");
  list(&Writer::batch_norm, "_native_batch_norm_legit_no_training batch_norm native_batch_norm");
  list(&Writer::padding, "_pad_circular _pad_enum constant_pad_nd pad");
  list(&Writer::convolution,
       "_convolution _convolution_mode conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d "
       "convolution");
  list(&Writer::embedding, "embedding");
  list(&Writer::bags, "embedding_bag");
  list(&Writer::product, "addmm addmv baddbmm bmm linalg_matmul matmul mm mv");
  list(&Writer::tensordot, "tensordot");
  list(&Writer::einsum, "einsum");
  list(&Writer::attention, "scaled_dot_product_attention");
  list(&Writer::distances, "cdist");
  list(&Writer::recurrence, "gru lstm rnn_relu rnn_tanh");
  list(&Writer::indexing, "index index_put");
  return methods;
}

Method method_for(const OpCall& call) {
  static const auto methods = list_methods();
  const auto found = methods.find(call.name());
  if (found != methods.end()) {
    return found->second;
  }
  return call.op.hasTag(at::Tag::pointwise) ? &RuleWriter::pointwise : nullptr;
}

}  // namespace

AxisRule axis_rule(const OpCall& call, c10::ArrayRef<Tensor> results,
                   c10::function_ref<bool(const Tensor&)> is_constant) {
  RuleWriter writer(call, results, is_constant);
  if (const auto method = method_for(call); method != nullptr && results.front().dim() > 0) {
    (writer.*method)();
  }
  return std::move(writer).take();
}

}  // namespace laplace::detail
