"""Holds our declarations to llama.cpp's header, and to what llama-cpp-python binds."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

from llama_cpp import llama_cpp as bound

SOURCES = Path(__file__).resolve().parents[1]
LIBRARY = Path(os.environ["LLAMA_CPP_LIB_PATH"]) / "libllama.so"
FOLDERS = [SOURCES, "vendor/llama.cpp/include", "vendor/llama.cpp/ggml/include"]


def output_of(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def run_cpp(folder, headers, statements):
    includes = "".join(f"#include <{header}>\n" for header in headers)
    (folder / "main.cpp").write_text(f"{includes}int main() {{ {statements} }}")
    flags = ["-std=c++20", *(f"-I{place}" for place in FOLDERS)]
    output_of("c++", *flags, folder / "main.cpp", "-o", folder / "main")
    return output_of(folder / "main").splitlines()


def test_it_exports_what_is_bound_and_nothing_else():
    names = re.findall(r'@ctypes_function\(\s*"(\w+)"', Path(bound.__file__).read_text())
    exported = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", LIBRARY).split()
    assert sorted(exported) == sorted(names)


def test_it_has_the_soname_of_llama_cpp():
    assert "soname: [libllama.so.1]" in output_of("readelf", "--dynamic", LIBRARY)


def test_signatures_are_those_of_the_header(tmp_path):
    # A C function that is declared again with another type does not compile.
    assert run_cpp(tmp_path, ["llama.h", "llama_functions.h"], "") == []


def test_layouts_are_those_of_the_header_and_of_ctypes(tmp_path):
    expected = {}
    for name in re.findall(r"^struct (\w+) \{", (SOURCES / "llama_types.h").read_text(), re.M):
        struct = getattr(bound, name)
        # The package leaves out this struct's last field.
        expected[f"sizeof({name})"] = ctypes.sizeof(struct) + 8 * (name == "llama_opt_params")
        for field, _ in struct._fields_:
            own = "val_str" if field == "value" else field  # the union has no name in C
            expected[f"offsetof({name}, {own})"] = getattr(struct, field).offset
            expected[f"sizeof({name}::{own})"] = getattr(struct, field).size
    assert len(expected) > 200
    statements = "".join(f'printf("%zu\\n", {expression});' for expression in expected)
    for header in "llama.h", "llama_types.h":
        found = map(int, run_cpp(tmp_path, [header], statements))
        assert dict(zip(expected, found, strict=True)) == expected, header


def test_the_guide_lists_what_is_refused():
    guide = (SOURCES.parents[1] / "docs" / "user" / "libllama.md").read_text()
    definitions = re.split(r"\n\n", (SOURCES / "unsupported.cpp").read_text())
    refusing = [re.search(r"(llama_\w+)\(", text) for text in definitions if "refuse" in text]
    names = [found[1] for found in refusing if found]
    assert len(names) > 20
    assert [name for name in names if f"`{name}`" not in guide] == []
