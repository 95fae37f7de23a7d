# check.sh, which `make package-check` runs, builds the projects in the folders here.
add_test(NAME exports COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/exports_test.sh
         ${CMAKE_NM} $<TARGET_FILE:laplace> ${PROJECT_SOURCE_DIR}/include/laplace)
