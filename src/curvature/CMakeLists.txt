laplace_layer(curvature USES likelihood SOURCES
  output_survey.cpp products.cpp weight_graph.cpp)
