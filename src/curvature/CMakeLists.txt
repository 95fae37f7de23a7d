laplace_layer(curvature USES linalg model
  SOURCES assembly.cpp autograd.cpp block.cpp choice.cpp convolution.cpp cotangents.cpp fast_layers.cpp
          forward_pass.cpp last_layer.cpp layout.cpp linearization.cpp max_pool.cpp op_call.cpp output_form.cpp
          output_survey.cpp parameter_table.cpp products.cpp pull_back.cpp rules.cpp runner.cpp runs.cpp selection.cpp
          tap.cpp tape.cpp tape_sweep.cpp weight_graph.cpp weight_survey.cpp
          likelihoods/binary_cross_entropy.cpp likelihoods/cross_entropy.cpp likelihoods/loss.cpp
          likelihoods/squared_error.cpp likelihoods/table.cpp likelihoods/targets.cpp likelihoods/totals.cpp)
