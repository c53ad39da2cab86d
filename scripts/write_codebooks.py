"""Writes the onnx package's GGUF codebooks as a C++ header: write_codebooks.py SOURCE HEADER."""

import runpy
import sys
from pathlib import Path

source, header = sys.argv[1:]
lines = ["#pragma once", "#include <array>", "#include <cstdint>"]
for name, (_, values, bits, text) in runpy.run_path(source)["CODEBOOKS"].items():
    codes = [byte >> shift & (2**bits - 1) for byte in bytes.fromhex(text) for shift in range(0, 8, bits)]
    numbers = ", ".join(str(values[code]) for code in codes)
    constant = "k" + "".join(map(str.capitalize, name.split("_")))
    lines.append(f"inline constexpr std::array<int8_t, {len(codes)}> {constant}{{{numbers}}};")
Path(header).write_text("\n".join(lines) + "\n", encoding="utf-8")
