set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
# A subproject is built once and seldom edited.
if(NOT PROJECT_IS_TOP_LEVEL AND NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

# What all of this project's code is compiled with.
add_library(laplace_settings INTERFACE)
target_include_directories(laplace_settings INTERFACE ${PROJECT_SOURCE_DIR}/include)
# Header-only fmt, because PyPI's LibTorch puts its own copy of the headers first on the include path.
target_link_libraries(laplace_settings INTERFACE LibTorch::cpu fmt::fmt-header-only)
# Its newest copy deprecates the only way that fmt 9 has to read a format string.
target_compile_definitions(laplace_settings INTERFACE FMT_DEPRECATED=)
if(PROJECT_IS_TOP_LEVEL OR LAPLACE_WARNINGS_AS_ERRORS)
  target_compile_options(laplace_settings INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;$<$<BOOL:${LAPLACE_WARNINGS_AS_ERRORS}>:-Werror>>"
    # g++ 12 reports overlapping copies in std::string that cannot happen.
    $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)
  # Later ones take a schema, which the dispatcher owns, for a part of the temporary handle that led to it.
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    target_compile_options(laplace_settings INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Wno-dangling-reference>)
  endif()
endif()

# Parsing LibTorch's headers is most of the compile time. A unity build parses them once for each target; any other
# build shares one precompiled header.
function(laplace_precompile name)
  if(NOT CMAKE_UNITY_BUILD)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${name}.cpp CONTENT "")
    add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${name}.cpp)
    target_link_libraries(${name} PRIVATE laplace_settings)
    target_precompile_headers(${name} PRIVATE ${ARGN})
  endif()
endfunction()

function(laplace_use_precompiled target header)
  if(TARGET ${header})
    target_precompile_headers(${target} REUSE_FROM ${header})
  endif()
endfunction()

laplace_precompile(laplace_aten_header <ATen/ATen.h> <ATen/core/dispatch/Dispatcher.h> <fmt/format.h> <filesystem>)

# laplace_layer(NAME SOURCES files... [USES layers...] [LIBRARIES targets...] [PLAIN])
#
# The current folder becomes the static library laplace_NAME. Its headers are reachable, as "NAME/header.h", only
# through a link that the target exports, so an include of a layer that USES does not lead to fails to compile.
# PLAIN leaves out the precompiled header.
function(laplace_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer PLAIN "" "SOURCES;USES;LIBRARIES")
  set(view ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${name} SYMBOLIC)
  list(TRANSFORM layer_USES PREPEND laplace_)

  add_library(laplace_${name} STATIC ${layer_SOURCES})
  target_include_directories(laplace_${name} PUBLIC ${view})
  target_link_libraries(laplace_${name} PUBLIC laplace_settings ${layer_USES} PRIVATE ${layer_LIBRARIES})
  if(NOT layer_PLAIN)
    laplace_use_precompiled(laplace_${name} laplace_aten_header)
  endif()
endfunction()
