#include "module_model.h"

#include <ATen/SavedTensorHooks.h>
#include <c10/util/ScopeExit.h>

#include "core/text.h"
#include "model/tied.h"

namespace laplace::python {
namespace {

using detail::Parameter;
using detail::Tensors;

class ModuleModel final : public detail::Model {
 public:
  explicit ModuleModel(py::object live) : live_(hold(std::move(live))) {
    using Input = std::pair<std::string, std::optional<at::ScalarType>>;
    for (const auto& [name, dtype] : live_->attr("input_types")().cast<std::vector<Input>>()) {
      inputs_.push_back({.name = name, .dtype = dtype});
    }
  }

  [[nodiscard]] std::vector<Parameter> parameters() const override { return named("parameters"); }
  [[nodiscard]] std::vector<Parameter> buffers() const override { return named("buffers"); }
  [[nodiscard]] std::vector<detail::InputSpec> inputs() const override { return inputs_; }
  [[nodiscard]] detail::BatchLimits batch_limits() const override { return {}; }
  [[nodiscard]] bool is_stateless() const override { return false; }
  [[nodiscard]] bool takes_inputs_as_given() const override { return true; }
  [[nodiscard]] bool can_store_itself() const override { return false; }

  [[nodiscard]] std::shared_ptr<void> evaluation_mode() const override {
    const auto leave = in_python([&] { return hold(live_->attr("enter_evaluation")()); });
    return {leave.get(), [leave](void* /*token*/) {
              const py::gil_scoped_acquire gil;
              const py::error_scope pending;  // the autograd engine leaves its exception set while it is thrown
              try {
                (*leave)();
              } catch (py::error_already_set& raised) {
                raised.discard_as_unraisable("restoring the module's mode");
              }
            }};
  }

  /// The library tries inputs that a network may refuse, such as a batch of one row, and works around a refusal. So the
  /// exceptions that PyTorch raises for wrong inputs go to it, and reach the caller only if it gives up.
  [[nodiscard]] at::Tensor forward(const Tensors& inputs) const override {
    // Makes torch.utils.checkpoint keep its activations. It would compute them again where no observer sees the ops.
    const auto restore = c10::make_scope_exit([before = at::SavedTensorDefaultHooks::set_tracing(true)] {
      at::SavedTensorDefaultHooks::set_tracing(before);
    });
    const py::gil_scoped_acquire gil;
    try {
      return live_->attr("forward")(inputs).cast<at::Tensor>();
    } catch (const py::error_already_set& raised) {
      if (raised.matches(py::module_::import("torch").attr("OutOfMemoryError"))) {
        C10_THROW_ERROR(OutOfMemoryError, py::str(raised.value()).cast<std::string>());
      }
      for (auto* const type : {PyExc_RuntimeError, PyExc_ValueError, PyExc_IndexError, PyExc_AssertionError}) {
        if (raised.type().ptr() == type) {
          throw;
        }
      }
      throw Escape{std::current_exception()};  // NOLINT(*-exception-baseclass)
    }
  }

  void to(at::Device device) override {
    in_python([&] { live_->attr("module").attr("to")(device); });
  }

  [[nodiscard]] detail::Record store(const Tensors& /*examples*/, std::int64_t /*largest_batch*/) const override {
    detail::fail(ErrorCode::unsupported_network, "a Python module is stored through its export");
  }

 private:
  [[nodiscard]] std::vector<Parameter> named(const char* kind) const {
    auto tensors =
        in_python([&] { return live_->attr(kind)().cast<std::vector<std::pair<std::string, at::Tensor>>>(); });
    std::vector<Parameter> all;
    for (auto& [name, value] : tensors) {
      all.push_back({.name = std::move(name), .value = value, .trainable = value.requires_grad()});
    }
    return detail::merge_tied(std::move(all));
  }

  Held live_;
  std::vector<detail::InputSpec> inputs_;
};

}  // namespace

std::shared_ptr<detail::Model> module_model(py::object live) {
  return std::make_shared<ModuleModel>(std::move(live));
}

}  // namespace laplace::python
