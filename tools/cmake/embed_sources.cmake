# Writes OUTPUT, a C++ file that holds every file under ROOT/kernel_sources as a string.
file(GLOB_RECURSE names RELATIVE "${ROOT}" "${ROOT}/kernel_sources/*.h" "${ROOT}/kernel_sources/*.hip")
set(rows "")
foreach(name IN LISTS names)
  file(READ "${ROOT}/${name}" text)
  string(APPEND rows "    {\"${name}\", R\"sglk_source(${text})sglk_source\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"runtime/jit/sources.h\"

std::span<const sglk::SourceFile> sglk::embedded_sources() {
  static constexpr SourceFile kFiles[]{
${rows}  };
  return kFiles;
}
")
