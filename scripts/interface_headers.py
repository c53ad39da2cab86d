"""What the public headers declare, as Clang reads them."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from clang.cindex import AccessSpecifier, Cursor, CursorKind, Diagnostic, Index

C_HEADERS = ("tenon.h", "plugin.h")
# These serve the command and the Python package, which come with the library.
OWN_HEADERS = ("export.h", "helper.h", "version.h")

FUNCTIONS = (CursorKind.FUNCTION_DECL, CursorKind.CXX_METHOD, CursorKind.CONSTRUCTOR, CursorKind.DESTRUCTOR)
SCOPES = (CursorKind.STRUCT_DECL, CursorKind.CLASS_DECL, CursorKind.CLASS_TEMPLATE, CursorKind.ENUM_DECL)
ALIASES = (CursorKind.TYPE_ALIAS_DECL, CursorKind.TYPEDEF_DECL)


class Headers:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._names = sorted(path.name for path in folder.glob("*.h"))
        # Clang's wheel has no stddef.h.
        builtins = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()
        source = "".join(f"#include <tenon/{name}>\n" for name in self._names)
        arguments = ["-std=c++20", f"-I{folder.parent}", "-isystem", builtins]
        self._unit = Index.create().parse("all.cpp", arguments, [("all.cpp", source)])
        for diagnostic in self._unit.diagnostics:
            if diagnostic.severity >= Diagnostic.Error:
                raise ValueError(str(diagnostic))

    def entries(self) -> Iterator[str]:
        """A line for each thing that a program may rely on."""
        for name in self._names:
            if name not in OWN_HEADERS:
                yield f"header tenon/{name}"
        for scope, cursor in self._public(self._unit.cursor):
            # These types are the library's own, though a header must name them.
            is_inner = re.search(r"\b(State|Formula)\b", cursor.type.spelling)
            if _header_of(cursor) not in OWN_HEADERS and not is_inner:
                yield from _entries_of(scope, cursor)

    def symbols(self) -> set[str]:
        """Of the functions that the library must define."""
        return {
            cursor.mangled_name
            for _, cursor in self._public(self._unit.cursor)
            if cursor.kind in FUNCTIONS
            and not (cursor.is_definition() or cursor.is_default_method() or cursor.is_deleted_method())
        }

    def c_functions(self) -> Iterator[Cursor]:
        for _, cursor in self._public(self._unit.cursor):
            if cursor.kind in FUNCTIONS and _header_of(cursor) == "tenon.h":
                yield cursor

    def cpp_reference(self) -> str:
        names = [name for name in self._names if name not in C_HEADERS + OWN_HEADERS]
        return self._reference("C++ reference", "All is in the namespace `tenon`.", "cpp", names)

    def c_reference(self) -> str:
        return self._reference("C reference", "`tenon.h` includes `plugin.h`.", "c", list(C_HEADERS))

    def _reference(self, title: str, lead: str, language: str, names: list[str]) -> str:
        links = ", ".join(f"[{name}](#{name.replace('.', '')})" for name in names)
        page = f"# {title}\n\n`make reference` writes this page from `include/tenon`. {lead}\n\n{links}\n"
        for name in names:
            page += f"\n## {name}\n\n```{language}\n{_for_readers((self._folder / name).read_text())}\n```\n"
        return page

    def _public(self, parent: Cursor, scope: str = "") -> Iterator[tuple[str, Cursor]]:
        for cursor in parent.get_children():
            is_ours = cursor.location.file and Path(cursor.location.file.name).parent == self._folder
            if not is_ours or cursor.access_specifier == AccessSpecifier.PRIVATE:
                continue
            yield scope, cursor
            if cursor.kind == CursorKind.LINKAGE_SPEC or (cursor.kind in SCOPES and cursor.is_anonymous()):
                yield from self._public(cursor, scope)
            elif cursor.kind in (CursorKind.NAMESPACE, *SCOPES):
                yield from self._public(cursor, f"{scope}{cursor.spelling}::")


def _header_of(cursor: Cursor) -> str:
    return Path(cursor.location.file.name).name


def _entries_of(scope: str, cursor: Cursor) -> Iterator[str]:
    name = scope + cursor.spelling
    if cursor.kind in FUNCTIONS:
        yield f"function {name}: {cursor.type.spelling}"
        for position, parameter in enumerate(cursor.get_arguments()):
            if default := _initializer(parameter):
                yield f"default {scope}{cursor.displayname}[{position}]{default}"
    elif cursor.kind == CursorKind.FIELD_DECL:
        # Programs initialise structs in order.
        members = [child for child in cursor.semantic_parent.get_children() if child.kind == cursor.kind]
        yield f"member {name}[{members.index(cursor)}]: {cursor.type.spelling}{_initializer(cursor)}"
    elif cursor.kind == CursorKind.ENUM_CONSTANT_DECL:
        yield f"constant {name} = {cursor.enum_value}"
    elif cursor.kind == CursorKind.VAR_DECL:
        yield f"constant {name}"
    elif cursor.kind in ALIASES:
        yield f"type {name} = {cursor.underlying_typedef_type.spelling}"


def _initializer(cursor: Cursor) -> str:
    _, sign, value = "".join(token.spelling for token in cursor.get_tokens()).partition("=")
    return f" = {value}" if sign else ""


def _for_readers(header: str) -> str:
    """Without what is there for compilers and linters."""
    header = re.sub(
        r"^TENON_API [^;]*", lambda call: call[0].replace("\n" + " " * 10, "\n"), header, flags=re.M
    )
    for noise in (
        r"#ifdef __cplusplus.*?#endif\n",
        r"^(#|namespace |\}  // namespace|/\* NOLINT)[^\n]*\n",
        r"\n private:.*?(?=^\};)",
        r"TENON_(PLUGIN_)?API | +// NOLINT[^\n]*",
    ):
        header = re.sub(noise, "", header, flags=re.DOTALL | re.MULTILINE)
    return re.sub(r"\n{3,}", "\n\n", header).strip()
