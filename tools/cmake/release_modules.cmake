# pybind11 has no stable ABI, so the release wheel has a module for each of SGLK_RELEASE_PYTHONS, beside one
# loader. FindPython can describe only one interpreter at a time, so each is asked directly.
set(PYBIND11_NOPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)

foreach(python IN LISTS SGLK_RELEASE_PYTHONS)
  execute_process(
    COMMAND "${python}" -c "import sysconfig as s; print(s.get_config_var('SOABI'), s.get_path('include'), sep=';')"
    OUTPUT_VARIABLE answer
    OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND_ERROR_IS_FATAL ANY)
  list(POP_FRONT answer abi headers)

  set(module "_runtime.${abi}")
  add_library(${module} MODULE ${binding_sources})
  # As one unit, since most of the time goes on parsing pybind11.
  set_target_properties(${module} PROPERTIES
    PREFIX "" UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 CXX_VISIBILITY_PRESET hidden)
  target_compile_options(${module} PRIVATE -Os)
  target_include_directories(${module} SYSTEM PRIVATE "${headers}")
  target_link_libraries(${module} PRIVATE sglk pybind11::headers)
  install(TARGETS ${module} LIBRARY DESTINATION sglk)
endforeach()
