laplace_layer(jacobian USES linalg model
  SOURCES assembly.cpp audit.cpp autograd.cpp axis_rules.cpp batches.cpp block.cpp choice.cpp convolution.cpp
          cotangents.cpp cuts.cpp fast_layers.cpp flow.cpp flow_trace.cpp forward_pass.cpp last_layer.cpp layout.cpp
          linearization.cpp max_pool.cpp op_call.cpp output_form.cpp parameter_table.cpp plain_check.cpp pull_back.cpp
          recurrence.cpp rules.cpp runner.cpp runs.cpp selection.cpp tap.cpp tape.cpp tape_sweep.cpp weight_survey.cpp)
