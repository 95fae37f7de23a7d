#include "jacobian/forward/output_form.h"

namespace laplace::detail {

Tensor OutputForm::to_terms(const Tensor& output) const {
  return (class_axis == 0 ? output : output.movedim(class_axis, -1)).reshape({output.size(0), -1, classes});
}

Tensor OutputForm::from_terms(const Tensor& values, at::IntArrayRef shape) const {
  auto sizes = values.sizes().slice(0, values.dim() - 2).vec();
  const auto per_example = term_shape(shape);
  sizes.insert(sizes.end(), per_example.begin() + 1, per_example.end());
  if (class_axis == 0) {
    return values.reshape(sizes);
  }
  sizes.push_back(classes);
  return values.reshape(sizes).movedim(-1, class_axis - rank);
}

Shape OutputForm::term_shape(at::IntArrayRef shape) const {
  auto result = shape.vec();
  if (class_axis > 0) {
    result.erase(result.begin() + class_axis);
  }
  return result;
}

}  // namespace laplace::detail
