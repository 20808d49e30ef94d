find_package(GTest REQUIRED)
add_subdirectory(unit)
add_subdirectory(fuzz)
add_subdirectory(standins)

find_program(OSLO_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
add_test(NAME lit COMMAND ${OSLO_LIT} -sv --no-progress-bar --show-unsupported
                          ${CMAKE_CURRENT_BINARY_DIR})
