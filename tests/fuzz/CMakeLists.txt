# puna_fuzzer(NAME MODULE) builds NAME.cpp as fuzz_NAME.
function(puna_fuzzer name module)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE puna_${module})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endfunction()

puna_fuzzer(gguf models)
puna_fuzzer(safetensors checkpoint)
puna_fuzzer(tokenizer tokenizer)
puna_fuzzer(jinja jinja)
puna_fuzzer(grammar grammar)
puna_fuzzer(schema schema)
puna_fuzzer(reply chat)
