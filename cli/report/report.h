#pragma once

#include <laplace/evaluation.h>
#include <laplace/summary.h>

#include <string>

namespace laplace::cli {

/// What the report calls the posterior and the data. Of a path it shows only the file's name.
struct ReportNames {
  std::string archive;
  std::string data;
  std::string ood;  ///< The unfamiliar data; empty if there is none.
};

/// The report that `laplace evaluate --report` writes: one HTML page of scores and charts, which needs no script and no
/// other file.
std::string report_page(const ReportNames& names, const Summary& summary, const Evaluation& evaluation);

}  // namespace laplace::cli
