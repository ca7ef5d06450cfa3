set(sglk_simulator_lane_sources
    cost/meter.cpp
    isa/atomics.cpp
    isa/addressing.cpp
    isa/cross_lane.cpp
    isa/load_store.cpp
    isa/matrix.cpp
    isa/vector_compare.cpp
    isa/vector_convert.cpp
    isa/vector_float.cpp
    isa/vector_integer.cpp
    isa/vector_unit.cpp
    machine/race_detector.cpp
    machine/workgroup.cpp)

add_library(sglk_simulator SHARED
    ${sglk_simulator_lane_sources}
    ../../runtime/support/environment.cpp
    ../../runtime/support/text.cpp
    code/architecture.cpp
    code/comgr.cpp
    code/elf_image.cpp
    code/module.cpp
    code/program.cpp
    cost/traits.cpp
    hip/device_api.cpp
    hip/launch_api.cpp
    hip/memory_api.cpp
    hip/memory_registry.cpp
    hip/runtime.cpp
    hip/shared_mapping.cpp
    hip/status.cpp
    isa/control.cpp
    isa/indexed_moves.cpp
    isa/lane_maps.cpp
    isa/opcode_table.cpp
    isa/scalar.cpp
    isa/statement.cpp
    isa/vector_table.cpp
    machine/address_space.cpp
    machine/dispatch.cpp
    machine/fault_guard.cpp
    machine/scheduler.cpp
    support/error.cpp
    support/vectorised.cpp
    support/words.cpp)

find_package(Threads REQUIRED)
target_compile_features(sglk_simulator PRIVATE cxx_std_20)
target_include_directories(sglk_simulator PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
target_link_libraries(sglk_simulator PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# exports.map alone decides what is exported.
set_target_properties(sglk_simulator PROPERTIES
    CXX_VISIBILITY_PRESET default
    VISIBILITY_INLINES_HIDDEN ON
    LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(sglk_simulator PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
    LINKER:-Bsymbolic LINKER:--gc-sections LINKER:--no-undefined)

# Optimized in every build type, since the whole test suite waits on it: lane loops for speed, the rest for
# size. The host compiler must never fuse a multiply and an add that the kernel keeps apart.
target_compile_options(sglk_simulator PRIVATE
    -Os -ffunction-sections -fno-semantic-interposition -ffp-contract=off -fno-math-errno -fno-trapping-math)
set_source_files_properties(${sglk_simulator_lane_sources} PROPERTIES COMPILE_OPTIONS "-O2;-ftree-vectorize")
