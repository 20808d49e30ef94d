add_subdirectory(oslo-opt)
