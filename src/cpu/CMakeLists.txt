laplace_layer(cpu USES core SOURCES cpu.cpp)

# Compiles kernels.cpp for one instruction set, with these flags.
function(laplace_instruction_set name)
  set(target laplace_cpu_${name})
  add_library(${target} OBJECT kernels.cpp)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  target_include_directories(${target} PRIVATE ${PROJECT_BINARY_DIR}/layers/cpu)
  target_link_libraries(${target} PRIVATE laplace_settings Eigen3::Eigen)
  target_compile_definitions(${target} PRIVATE
    LAPLACE_ISA=${name} Eigen=laplace_eigen_${name} EIGEN_DONT_PARALLELIZE EIGEN_NO_DEBUG)
  # Optimised in every build type: a function of the standard library that is not inlined would be shared between sets.
  # g++ 12 sees uninitialised values in its own AVX-512 header, and dropped attributes on every vector type.
  target_compile_options(${target} PRIVATE -O2 -ffp-contract=fast ${ARGN}
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-uninitialized -Wno-ignored-attributes>)
  target_sources(laplace_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
  set_property(TARGET laplace_cpu APPEND PROPERTY INSTRUCTION_SETS ${name})
endfunction()

laplace_instruction_set(baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  laplace_instruction_set(avx2 -mavx2 -mfma)
  laplace_instruction_set(avx512 -mavx512f -mavx512dq -mavx512vl -mfma)
endif()
