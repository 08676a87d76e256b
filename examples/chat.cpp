// Streams one reply: chat-cpp HuggingFaceTB/SmolLM2-135M-Instruct "Name a colour."
#include <iostream>
#include <puna_hub.hpp>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: " << argv[0] << " MODEL PROMPT\n";
    return 2;
  }
  try {
    const puna::Model model(puna::resolve(argv[1]));
    const puna::Engine engine(model);
    const char* fields = R"({"stream": true, "seed": 1, "max_tokens": 40})";
    for (const puna::Event& event : engine.chat(argv[2], fields)) {
      std::cout << event.text << std::flush;
    }
    std::cout << "\n";
  } catch (const puna::Error& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
