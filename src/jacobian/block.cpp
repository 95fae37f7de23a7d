#include "jacobian/block.h"

#include <algorithm>

#include "core/parallel.h"
#include "linalg/linalg.h"

namespace laplace::detail {
namespace {

using Form = Block::Form;

/// With many vectors and positions, forming the gradients once costs less than taking each vector through the factors.
bool is_cheaper_dense(const Block& block, std::int64_t vectors) {
  const auto positions = block.positions();
  return block.form == Form::summed ||
         (block.form == Form::outer && block.g.size(1) * (positions + vectors) < vectors * positions);
}

std::int64_t product_elements(const Block& block, std::int64_t vectors) {
  return is_cheaper_dense(block, vectors) ? block.g.size(1) * block.size
                                          : vectors * block.positions() * block.g.size(3);
}

/// g[r, k, rows[p]] · a[r, columns[p]], in one pass over memory where LibTorch takes three slow ones.
template <typename T>
Tensor gather_products(const Tensor& g, const Tensor& a, const Shape& rows, const Shape& columns) {
  const auto count = std::ssize(rows);
  auto result = at::empty({g.size(0), g.size(1), count}, g.options());
  const auto outputs = g.contiguous();
  const auto inputs = a.contiguous();
  const auto cotangents = g.size(1);
  const auto output_count = g.size(3);
  const auto input_count = a.size(2);
  const auto* const all_outputs = outputs.template const_data_ptr<T>();
  const auto* const all_inputs = inputs.template const_data_ptr<T>();
  auto* const products = result.template data_ptr<T>();
  parallel_for(g.size(0), [&](std::int64_t r) {
    std::vector<T> factors(count);
    std::ranges::transform(columns, factors.begin(),
                           [own = all_inputs + (r * input_count)](std::int64_t place) { return own[place]; });
    for (auto row = r * cotangents; row < (r + 1) * cotangents; ++row) {
      std::ranges::transform(
          rows, factors, products + (row * count),
          [own = all_outputs + (row * output_count)](std::int64_t place, T factor) { return own[place] * factor; });
    }
  });
  return result;
}

/// x [R, T, D] at each row's own `positions` [R, S]: [R, S, D].
Tensor at_positions(const Tensor& x, const Tensor& positions) {
  if (x.is_contiguous()) {
    const auto starts = at::arange(x.size(0), positions.options()).unsqueeze(1) * x.size(1);
    return x.flatten(0, 1).index_select(0, (starts + positions).flatten()).unflatten(0, positions.sizes());
  }
  return x.mT().gather(2, positions.unsqueeze(1).expand({-1, x.size(2), -1})).mT();
}

}  // namespace

Block Block::plain(const Tensor& gradients) {
  return {.form = Form::summed, .size = gradients.size(2), .g = gradients.unsqueeze(2)};
}

Block Block::with(Tensor new_g, const Tensor& new_a) const {
  return {.form = form,
          .size = size,
          .g = std::move(new_g),
          .a = [new_a] { return new_a; },
          .layer_outputs = layer_outputs};
}

Tensor to_dense(const Block& block) {
  const auto& g = block.g;
  const Shape shape{g.size(0), g.size(1), block.size};
  if (block.form == Form::summed) {
    return block.positions() == 1 ? g.squeeze(2) : g.sum(2);
  }
  if (block.form == Form::lookup) {
    const auto rows = block.a().view({g.size(0), 1, -1, 1}).expand_as(g);
    return at::zeros({g.size(0), g.size(1), block.size / g.size(3), g.size(3)}, g.options())
        .scatter_add_(2, rows, g)
        .view(shape);
  }
  if (block.positions() == 1) {
    return (g.mT() * block.a().unsqueeze(1)).reshape(shape);
  }
  return linalg::matmul(g.mT().flatten(1, 2), block.a()).reshape(shape);
}

Tensor gather(const Block& block, const Tensor& indices) {
  if (block.form == Form::summed) {
    return to_dense(block).index_select(2, indices);
  }
  const auto width = block.form == Form::lookup ? block.g.size(3) : block.size / block.g.size(3);
  const auto rows = indices.div(width, "floor");
  const auto columns = indices.remainder(width);
  if (block.form == Form::outer && block.positions() == 1 && block.g.is_cpu() && !block.g.requires_grad()) {
    if (const auto a = block.a(); !a.requires_grad()) {
      const auto products = a.scalar_type() == at::kFloat ? gather_products<float> : gather_products<double>;
      return products(block.g, a, to_vector<std::int64_t>(rows), to_vector<std::int64_t>(columns));
    }
  }
  const auto gathered = indices.numel() * block.positions();
  Tensors parts;
  for_row_chunks(block, block.g.size(1) * std::min(gathered, block.size), [&](const Block& part, std::int64_t) {
    if (gathered > block.size) {
      parts.push_back(to_dense(part).index_select(2, indices));
      return;
    }
    const auto chosen = [](const Tensor& x, const Tensor& places) {
      auto shape = x.sizes().vec();
      shape.back() = places.numel();
      return x.gather(-1, places.expand(shape));
    };
    const bool is_lookup = block.form == Form::lookup;
    const auto factor = is_lookup ? part.a().unsqueeze(2) == rows : chosen(part.a(), columns);
    const auto products = chosen(part.g, is_lookup ? columns : rows) * factor.unsqueeze(1);
    parts.push_back(block.positions() == 1 ? products.squeeze(2) : products.sum(2));
  });
  return join(parts, 0);
}

Block pick(const Block& block, const Tensor& indices) {
  auto result = Block::plain(gather(block, indices));
  result.picked = std::make_shared<Picked>(Picked{.g = result.g, .source = block, .indices = indices});
  return result;
}

Tensor times(const Block& block, const Tensor& vectors) {
  const auto count = vectors.size(0);
  const auto outputs = block.g.size(3);
  const auto packed = is_cheaper_dense(block, count) ? vectors : vectors.contiguous();
  Tensors parts;
  for_row_chunks(block, product_elements(block, count), [&](const Block& part, std::int64_t) {
    const auto rows = part.g.size(0);
    if (is_cheaper_dense(block, count)) {
      parts.push_back(linalg::matmul(to_dense(part).flatten(0, 1), packed.t()).reshape({rows, -1, count}));
      return;
    }
    const auto a = part.a();
    const auto moved =  // [R, S, T, O]: how each vector moves the layer's result
        block.form == Form::lookup
            ? packed.view({count, -1, outputs}).index_select(1, a.flatten()).unflatten(1, {rows, -1}).transpose(0, 1)
            : linalg::matmul(a.flatten(0, 1), packed.view({count * outputs, -1}).t())
                  .reshape({rows, -1, count, outputs})
                  .transpose(1, 2);
    parts.push_back(linalg::matmul(part.g.flatten(2), moved.flatten(2).mT()));
  });
  return join(parts, 0);
}

Tensor transposed_times(const Block& block, const Tensor& weights) {
  const auto count = weights.size(2);
  const auto outputs = block.g.size(3);
  Tensor sum;
  for_row_chunks(block, product_elements(block, count), [&](const Block& part, std::int64_t first) {
    const auto rows = part.g.size(0);
    const auto own = weights.slice(0, first, first + rows);
    if (is_cheaper_dense(block, count)) {
      accumulate(sum, linalg::matmul(own.flatten(0, 1).t(), to_dense(part).flatten(0, 1)));
      return;
    }
    const auto mixed = linalg::matmul(own.mT(), part.g.flatten(2))
                           .reshape({rows, count, -1, outputs})
                           .transpose(1, 2)
                           .reshape({-1, count, outputs});
    if (block.form == Form::lookup) {
      sum = sum.defined() ? sum : at::zeros({count, block.size}, mixed.options());
      sum.view({count, -1, outputs}).index_add_(1, part.a().flatten(), mixed.transpose(0, 1));
    } else {
      accumulate(sum, linalg::matmul(mixed.flatten(1).t(), part.a().flatten(0, 1)).reshape({count, -1}));
    }
  });
  return sum;
}

Tensor inputs_at(const Block& block, const Tensor& positions) {
  return block.some_of_a ? block.some_of_a(positions) : at_positions(block.a(), positions);
}

Tensor cotangents_at(const Block& block, const Tensor& positions) {
  const auto columns = block.g.size(1);
  return at_positions(block.g.flatten(0, 1), positions.repeat_interleave(columns, 0)).unflatten(0, {-1, columns});
}

Tensor merged_lookups(const Block& block) {
  const auto rows = block.a();
  const auto [sorted, order] = rows.sort(/*stable=*/true, 1, /*descending=*/false);
  const auto places = at::arange(rows.size(1), rows.options()).expand_as(rows);
  const auto run_start = std::get<0>(at::where(sorted != sorted.roll(1, 1), places, 0).cummax(1));
  const auto first = at::zeros_like(order).scatter_(1, order, order.gather(1, run_start));
  return at::zeros_like(block.g).scatter_add_(2, first.view({rows.size(0), 1, -1, 1}).expand_as(block.g), block.g);
}

void for_row_chunks(const Block& block, std::int64_t elements_per_row,
                    const std::function<void(const Block&, std::int64_t)>& visit) {
  const std::int64_t most = block.g.is_cpu() ? 1 << 22 : 1 << 26;
  const auto step = std::max<std::int64_t>(1, most / std::max<std::int64_t>(1, elements_per_row));
  if (step >= block.g.size(0)) {
    visit(block, 0);
    return;
  }
  const auto a = block.a ? block.a() : Tensor();
  for (std::int64_t first = 0; first < block.g.size(0); first += step) {
    visit(block.with(block.g.slice(0, first, first + step), a.defined() ? a.slice(0, first, first + step) : a), first);
  }
}

Tensor Jacobian::to_dense() const {
  Tensors parts;
  for (const auto& block : blocks) {
    parts.push_back(block.form == Form::zero ? at::zeros({rows, columns, block.size}, options)
                                             : detail::to_dense(block));
  }
  return join(parts, 2);
}

Tensor Jacobian::times(const Tensor& vectors) const {
  auto sum = at::zeros({rows, columns, vectors.size(0)}, options);
  std::int64_t start = 0;
  for (const auto& block : blocks) {
    if (block.form != Form::zero) {
      accumulate(sum, detail::times(block, vectors.narrow(1, start, block.size)));
    }
    start += block.size;
  }
  return sum;
}

Tensor Jacobian::transposed_times(const Tensor& weights) const {
  Tensors parts;
  for (const auto& block : blocks) {
    parts.push_back(block.form == Form::zero ? at::zeros({weights.size(2), block.size}, options)
                                             : detail::transposed_times(block, weights));
  }
  return join(parts, 1);
}

Jacobian Jacobian::ready_for(std::int64_t vectors) const {
  auto result = *this;
  for (auto& block : result.blocks) {
    if (block.form != Form::zero && is_cheaper_dense(block, vectors) &&
        block.size <= 4 * block.positions() * block.g.size(3)) {
      block = Block::plain(detail::to_dense(block));  // at most a few times the memory that g has
    }
  }
  return result;
}

Tensor Jacobian::column_sums() const {
  auto one_row = *this;
  one_row.rows = 1;
  for (auto& block : one_row.blocks) {
    if (block.form != Form::zero) {  // the rows become further positions
      block = block.with(block.g.transpose(0, 1).flatten(1, 2).unsqueeze(0),
                         block.form == Form::summed ? Tensor() : block.a().flatten(0, 1).unsqueeze(0).contiguous());
    }
  }
  return one_row.to_dense()[0];
}

Jacobian Jacobian::to(at::TensorOptions other) const {
  auto result = *this;
  result.options = other;
  result.memo.reset();
  for (auto& block : result.blocks) {
    if (block.form != Form::zero) {
      block.g = block.g.to(other);
      block.some_of_a = nullptr;
    }
    if (block.form == Form::outer || block.form == Form::lookup) {
      block.a = [a = block.a, place = block.form == Form::outer ? other : other.dtype(at::kLong)] {
        return a().to(place);
      };
    }
  }
  return result;
}

Jacobian pulled_to_head(const Head& head, const Tensor& cotangents, std::span<const std::int64_t> sizes) {
  Jacobian jacobian{.rows = head.rows, .columns = 1, .options = cotangents.options()};
  for (std::int64_t parameter_block = 0; parameter_block < std::ssize(sizes); ++parameter_block) {
    auto& block = jacobian.blocks.emplace_back(Block{.size = sizes[parameter_block]});
    if (parameter_block == head.weight || parameter_block == head.bias) {
      block.form = parameter_block == head.weight ? Block::Form::outer : Block::Form::summed;
      block.g = cotangents.reshape({head.rows, 1, 1, -1});
      block.layer_outputs = {0};
    }
    if (parameter_block == head.weight) {
      block.a = [a = head.a.unsqueeze(1)] { return a; };
    }
  }
  return jacobian;
}

Jacobian without(Jacobian jacobian, const Head& head) {
  for (const auto parameter_block : {head.weight, head.bias}) {
    if (parameter_block >= 0) {
      jacobian.blocks[parameter_block] = {.size = jacobian.blocks[parameter_block].size};
    }
  }
  return jacobian;
}

}  // namespace laplace::detail
