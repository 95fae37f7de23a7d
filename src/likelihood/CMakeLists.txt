laplace_layer(likelihood USES jacobian SOURCES
  binary_cross_entropy.cpp cross_entropy.cpp loss.cpp squared_error.cpp table.cpp targets.cpp totals.cpp)
