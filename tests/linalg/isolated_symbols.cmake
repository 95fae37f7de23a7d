# Fails if OBJECT, compiled for the instruction set SET, defines a symbol that another object could define too.
# The linker keeps one copy of such a symbol, and a processor without the set might then run this one.
execute_process(COMMAND ${NM} --defined-only --extern-only --demangle ${OBJECT}
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
if(NOT listing MATCHES "cpu::${SET}::kernels")
  message(FATAL_ERROR "${OBJECT} does not define the kernels of ${SET}.")
endif()
string(REGEX REPLACE "[^\n]*(laplace_eigen_${SET}::|cpu::${SET}::)[^\n]*\n" "" shared "${listing}")
# None of these depends on the instruction set. The last is a byte of AddressSanitizer's.
string(REGEX REPLACE "[^\n]*(DW\\.ref\\.|__clang_call_terminate|__odr_asan)[^\n]*\n" "" shared "${shared}")
if(shared)
  message(FATAL_ERROR "These symbols do not name ${SET}:\n${shared}")
endif()
