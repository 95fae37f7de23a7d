#include "jacobian/weights/selection.h"

#include <algorithm>
#include <utility>

#include "core/text.h"

namespace laplace::detail {
namespace {

constexpr std::size_t integers_per_piece = 8;

Tensor reorder_piece(const Piece& piece, const Tensor& part, bool to_pieces) {
  const bool differs = piece.transposed && !piece.subset.defined();
  return differs ? transposed_flat(part, to_pieces ? piece.count() / piece.features : piece.features) : part;
}

Tensor reorder(const Selection& selection, const Tensor& vectors, bool to_pieces) {
  auto parts = split_by_piece(vectors, selection);
  for (std::size_t i = 0; i < parts.size(); ++i) {
    parts[i] = reorder_piece(selection.pieces[i], parts[i], to_pieces);
  }
  return join(parts, -1);
}

bool is_valid_subset(const Tensor& subset, std::int64_t size) {
  return subset.scalar_type() == at::kLong && subset.dim() == 1 && subset.numel() > 0 &&
         subset[0].item<std::int64_t>() >= 0 && subset[-1].item<std::int64_t>() < size &&
         (subset.slice(0, 1) > subset.slice(0, 0, -1)).all().item<bool>();
}

bool is_valid_piece(const Piece& piece, const std::vector<Parameter>& parameters) {
  const auto& [parameter, offset, size] = piece.range;
  if (parameter >= parameters.size() || !is_continuous(parameters[parameter].value) || offset < 0 || size <= 0 ||
      size > weight_count(parameters[parameter].value) - offset) {
    return false;
  }
  const bool has_features =
      piece.role == Piece::Role::other ||
      (piece.features > 0 && size % piece.features == 0 && (piece.role != Piece::Role::bias || piece.features == size));
  return has_features && (!piece.transposed || piece.role == Piece::Role::matrix) &&
         (!piece.subset.defined() || is_valid_subset(piece.subset, size));
}

}  // namespace

Tensor transposed_flat(const Tensor& vectors, std::int64_t rows) {
  return vectors.unflatten(-1, {rows, -1}).mT().flatten(-2);
}

Shape piece_counts(const Selection& selection) {
  Shape counts;
  for (const auto& piece : selection.pieces) {
    counts.push_back(piece.count());
  }
  return counts;
}

Tensors split_by_piece(const Tensor& vectors, const Selection& selection) {
  return vectors.split_with_sizes(piece_counts(selection), -1);
}

std::int64_t Selection::count() const {
  std::int64_t total = 0;
  for (const auto& piece : pieces) {
    total += piece.count();
  }
  return total;
}

bool Selection::is_subnetwork() const {
  return std::ranges::any_of(pieces, [](const Piece& piece) { return piece.subset.defined(); });
}

std::vector<std::int64_t> Selection::layer_of_pieces() const {
  std::vector<std::int64_t> layers;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    layers.push_back(i == 0 ? 0 : layers.back() + (pieces[i].range.parameter == pieces[i - 1].range.parameter ? 0 : 1));
  }
  return layers;
}

Tensor Selection::attached_values(const Piece& piece, const Tensor& parameter) {
  const auto all = real_view(parameter).reshape(-1).narrow(0, piece.range.offset, piece.range.size);
  if (piece.subset.defined()) {
    return all.index_select(0, piece.subset.to(all.device()));
  }
  return piece.transposed ? transposed_flat(all, piece.range.size / piece.features) : all;
}

Tensor Selection::weights(const ParameterTable& parameters, at::ScalarType dtype) const {
  Tensors parts;
  for (const auto& piece : pieces) {
    parts.push_back(values(piece, parameters.value(piece.range.parameter)).to(dtype));
  }
  return at::cat(parts);
}

Tensors Selection::substitutes(const ParameterTable& parameters, const Tensors& weights) const {
  Tensors result(parameters.all().size());
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const auto& piece = pieces[i];
    auto& value = result[piece.range.parameter];
    if (!value.defined()) {
      value = parameters.value(piece.range.parameter).detach().clone(at::MemoryFormat::Contiguous);
    }
    const auto target = real_view(value).view(-1).narrow(0, piece.range.offset, piece.range.size);
    const auto source = reorder_piece(piece, weights[i], /*to_pieces=*/false);
    if (piece.subset.defined()) {
      target.index_copy_(0, piece.subset.to(target.device()), source.to(target.scalar_type()));
    } else {
      target.copy_(source);
    }
  }
  return result;
}

Selection Selection::part(const Shape& places) const {
  Selection result{.treatments = treatments, .paths = paths};
  for (const auto place : places) {
    auto& piece = result.pieces.emplace_back(pieces[place]);
    const auto twin = std::ranges::find(places, piece.twin);
    piece.twin = twin == places.end() ? -1 : twin - places.begin();
  }
  return result;
}

Tensor Selection::to_piece_order(const Tensor& vectors) const {
  return reorder(*this, vectors, true);
}

Tensor Selection::to_user_order(const Tensor& vectors) const {
  return reorder(*this, vectors, false);
}

Record Selection::store() const {
  Record record;
  Record::Integers integers;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    const auto& piece = pieces[i];
    integers.insert(integers.end(), {static_cast<std::int64_t>(piece.range.parameter), piece.range.offset,
                                     piece.range.size, static_cast<std::int64_t>(piece.role), piece.features,
                                     piece.transposed ? 1 : 0, piece.in_last_layer ? 1 : 0, piece.twin});
    if (piece.subset.defined()) {
      record.put(text("subset/{}", i), piece.subset);
    }
  }
  record.put("pieces", integers);
  Record::Integers codes;
  for (const auto treatment : treatments) {
    codes.push_back(static_cast<std::int64_t>(treatment));
  }
  record.put("treatments", codes);
  record.put("paths", paths);
  return record;
}

Selection Selection::read(const Record& record, const std::vector<Parameter>& parameters) {
  Selection result{.paths = record.strings("paths")};
  for (const auto code : record.integers("treatments")) {
    record.require(code >= 0 && code <= static_cast<std::int64_t>(Treatment::dense), "treatments");
    result.treatments.push_back(static_cast<Treatment>(code));
  }
  record.require(result.treatments.size() == parameters.size(), "treatments");
  record.require(result.paths.size() == parameters.size(), "paths");

  const auto& integers = record.integers("pieces");
  record.require(!integers.empty() && integers.size() % integers_per_piece == 0, "pieces");
  std::pair<std::size_t, std::int64_t> end{0, 0};
  for (std::size_t i = 0; i < integers.size() / integers_per_piece; ++i) {
    const auto* field = &integers[i * integers_per_piece];
    record.require(field[3] >= 0 && field[3] <= static_cast<std::int64_t>(Piece::Role::table), "pieces");
    const auto subset = text("subset/{}", i);
    const Piece piece{.range = {.parameter = static_cast<std::size_t>(field[0]), .offset = field[1], .size = field[2]},
                      .role = static_cast<Piece::Role>(field[3]),
                      .features = field[4],
                      .transposed = field[5] != 0,
                      .in_last_layer = field[6] != 0,
                      .twin = field[7],
                      .subset = record.has(subset) ? record.tensor(subset) : Tensor()};
    record.require(is_valid_piece(piece, parameters) && std::pair(piece.range.parameter, piece.range.offset) >= end &&
                       result.treatments[piece.range.parameter] != Treatment::constant,
                   "pieces");
    end = {piece.range.parameter, piece.range.offset + piece.range.size};
    result.pieces.push_back(piece);
  }
  for (const auto& piece : result.pieces) {
    record.require(piece.twin == -1 ||
                       (piece.role == Piece::Role::bias && piece.twin >= 0 && piece.twin < std::ssize(result.pieces) &&
                        result.pieces[piece.twin].role == Piece::Role::matrix &&
                        result.pieces[piece.twin].features == piece.features),
                   "pieces");
  }
  return result;
}

}  // namespace laplace::detail
