laplace_layer(model USES core LIBRARIES nlohmann_json::nlohmann_json zip::zip SOURCES
  # Programs
  aten_call.cpp builtins.cpp graph_record.cpp number_builtins.cpp op_check.cpp op_schema.cpp op_table.cpp plan.cpp
  plan_run.cpp program.cpp sequence_builtins.cpp
  # Making them
  dead_code.cpp fused_attention.cpp graph_builder.cpp plain_forms.cpp replay.cpp rewrite.cpp
  # Running any network
  cudnn_settings.cpp index_check.cpp observer.cpp
  # From live modules
  evaluation_mode.cpp live_model.cpp merge_traces.cpp recorder.cpp trace.cpp
  # From files
  model_file.cpp output_choice.cpp pt2_graph.cpp pt2_guards.cpp pt2_import.cpp pt2_json.cpp pt2_payloads.cpp
  pt2_sizes.cpp script_graph.cpp script_model.cpp script_ops.cpp script_output.cpp script_trace.cpp zip_file.cpp)
