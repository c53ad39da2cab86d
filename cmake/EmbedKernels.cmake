# Writes OUTPUT, a source file that defines kernel_templates() with the text of each of TEMPLATES.
foreach(template IN LISTS TEMPLATES)
  get_filename_component(name ${template} NAME)
  file(READ ${template} text)
  string(APPEND entries "{\"${name}\", R\"cuh(${text})cuh\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"backends/cuda/kernel_templates.h\"
std::span<const tenon::backends::cuda::KernelTemplate> tenon::backends::cuda::kernel_templates() {
  static constexpr KernelTemplate kTemplates[] = {\n${entries}};
  return kTemplates;
}
")
