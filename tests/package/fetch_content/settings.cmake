# Included by project(consumer): writes the settings that the parent has then, and those that it ends with.
function(write_settings file)
  get_cmake_property(names VARIABLES)
  list(FILTER names INCLUDE REGEX "^(CMAKE_|CPACK_|BUILD_)")
  # What CMake itself keeps of the file in hand and of finding CUDA, and two that it warns of reading.
  list(FILTER names EXCLUDE REGEX "^CMAKE_(CURRENT_|PARENT_LIST|MATCH_|CUDA_FLAGS|HAVE_|(WARN|ERROR)_DEPRECATED)")
  list(REMOVE_DUPLICATES names)
  file(WRITE ${file} "")
  foreach(name IN LISTS names)
    file(APPEND ${file} "${name}=${${name}}\n")
  endforeach()
  foreach(name IN ITEMS COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_DIRECTORIES LINK_OPTIONS)
    get_directory_property(value ${name})
    file(APPEND ${file} "${name}=${value}\n")
  endforeach()
endfunction()

enable_testing() # so that any test of laplace's would show
write_settings(${CMAKE_BINARY_DIR}/settings-before.txt)
cmake_language(DEFER CALL write_settings ${CMAKE_BINARY_DIR}/settings-after.txt)
