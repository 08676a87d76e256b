"""The headers as a user's compiler sees them, and what the shared libraries export and need."""

import re
import subprocess
from pathlib import Path

import pytest
from mock_hub import MockHub

INCLUDE = Path(__file__).resolve().parents[2] / "include"
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Wconversion", "-Werror", f"-I{INCLUDE}"]
RESOLVER = """
#include <iostream>
#include <puna_hub.hpp>

int main(int, char** argv) {
  try {
    puna::resolve(argv[1], {}, [](std::string_view file, double) { throw std::string(file); });
  } catch (const std::string& file) {
    std::cout << "stopped at " << file << "\\n";
  } catch (const puna::Error& error) {
    std::cout << error.status() << " " << error.what() << "\\n";
    return 0;
  }
  std::cout << puna::resolve(argv[1]) << "\\n";
}
"""


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.parametrize("header", ["puna.h", "puna_hub.h"])
@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c++", "c++11")])
def test_a_c_header_compiles_with_no_warning(header, language, standard):
    output_of("cc", *STRICT, f"-std={standard}", "-fsyntax-only", "-x", language, INCLUDE / header)


@pytest.mark.parametrize(
    ("library", "header"), [("libpuna.so", "puna.h"), ("libpuna-hub.so", "puna_hub.h")]
)
def test_a_library_exports_its_header_and_no_more(puna_path, library, header):
    declared = re.findall(r"(?m)^PUNA_API [^(]*\b(\w+)\(", (INCLUDE / header).read_text())
    table = output_of("nm", "--dynamic", "--defined-only", puna_path.with_name(library))
    assert len(declared) >= 2
    assert sorted(line.split()[-1] for line in table.splitlines()) == sorted(declared)


def test_the_core_needs_no_network_or_terminal_library(puna_path):
    library = puna_path.with_name("libpuna.so")
    needed = set(re.findall(r"NEEDED +(\S+)\.so", output_of("objdump", "-p", library)))
    runtime = {"libc", "libm", "libgcc_s", "libstdc++"}
    own = {name for name in needed - runtime if not name.startswith("ld-linux")}
    assert own == {"libfmt", "libhwloc", "libpcre2-8", "libutf8proc"}
    imported = set(re.findall(r" U (\w+)", output_of("nm", "--dynamic", library)))
    assert "malloc" in imported
    assert imported & {"getaddrinfo", "tcsetattr"} == set()
    # NVIDIA's static runtime has local sockets of its own, so for those each module is asked.
    users = {
        archive.stem.removeprefix("libpuna_")
        for archive in library.parent.glob("libpuna_*.a")
        if re.search(r"(?m) U (socket|connect)$", output_of("nm", archive))
    }
    assert "serving_http" in users and users <= {"serving_http", "cli"}


def test_the_wrapper_compiles_as_cpp17_and_resolves_names(puna_path, tmp_path):
    build, program = puna_path.parent, tmp_path / "resolver"
    links = [f"-L{build}", f"-Wl,-rpath,{build}", "-lpuna-hub", "-lpuna"]
    output_of("c++", *STRICT, "-std=c++17", "-xc++", "-", "-o", program, *links, input=RESOLVER)
    hub = MockHub()
    try:
        hub.add("o/r", {"m-Q4_K_M.gguf": b"weights"})
        environment = {"HOME": tmp_path, "HF_ENDPOINT": hub.url}
        stopped, path = output_of(program, "o/r", env=environment).splitlines()
        refusal = output_of(program, "o/absent", env=environment)
    finally:
        hub.close()
    assert stopped == "stopped at m-Q4_K_M.gguf"
    assert Path(path).read_bytes() == b"weights"
    assert re.match(r"-1 .*o/absent", refusal)
