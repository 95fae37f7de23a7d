#pragma once

#include <laplace/evaluation.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace laplace::cli {

struct Axis {
  enum class Scale {
    linear,
    from_zero,
    unit,  ///< From 0 to 1.
    log,
  };
  std::string title{};
  Scale scale = Scale::linear;
};

struct Series {
  std::string name{};
  std::string style{};  ///< CSS classes: "network" or "laplace", and perhaps "dashed".
  Curve curve{};        ///< Points with a weight get a dot of that area.
};

struct Chart {
  std::string title{};
  std::string caption{};
  Axis x{};
  Axis y{};
  std::vector<Series> series{};
  bool diagonal = false;         ///< Draws y = x, as the ideal.
  std::optional<double> mark{};  ///< Draws a vertical line here.
  std::string mark_name{};
};

/// A figure with inline SVG. Leaves out points that its axes cannot show, and is empty if none is left.
std::string draw(const Chart& chart);

/// Safe in HTML text and in attribute values.
std::string escaped(std::string_view words);

}  // namespace laplace::cli
