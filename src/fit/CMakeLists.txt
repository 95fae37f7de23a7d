laplace_layer(fit USES pass tuning serialization
  SOURCES checkpoint.cpp diagnosis.cpp driver.cpp fingerprint.cpp finite_watch.cpp fit.cpp fit_record.cpp identity.cpp
          input_form.cpp input_rules.cpp input_survey.cpp offset_inputs.cpp options_record.cpp refusals.cpp stages.cpp subset.cpp
          summing.cpp survey.cpp team.cpp)
