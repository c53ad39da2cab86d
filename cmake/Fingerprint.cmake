# A script that writes OUTPUT, which defines build_fingerprint() as a hash of the contents of SOURCES.
foreach(source IN LISTS SOURCES)
  file(SHA256 ${source} hash)
  string(APPEND hashes ${hash})
endforeach()
string(SHA256 fingerprint "${hashes}")
string(SUBSTRING ${fingerprint} 0 16 fingerprint)
file(WRITE ${OUTPUT} "#include \"base/version.h\"\n"
                     "std::string_view tenon::build_fingerprint() { return \"${fingerprint}\"; }\n")
