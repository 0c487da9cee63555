import runpy
import shutil
from pathlib import Path

import pytest

pytest.importorskip("setuptools")
build = runpy.run_path(str(Path(__file__).parents[1] / "setup.py"))
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")


@pytest.mark.parametrize(
    "flag",
    [
        *["-march=native", "-mtune=znver4", "-mcpu=neoverse-v1", "-mprefer-vector-width=512"],
        *["-mavx512f", "-mno-avx2", "-mfma", "-m3dnow", "-xHost", "-axAVX,CORE-AVX2"],
    ],
)
def test_a_flag_for_one_processor_is_removed(flag):
    assert build["for_any_processor"](["gcc", "-O2", flag, "-fPIC"]) == ["gcc", "-O2", "-fPIC"]


def test_other_flags_are_kept():
    command = ["mpicc", "-m64", "-mabi=lp64", "-mbranch-protection=standard", "-xc", "-I/a-march"]
    assert build["for_any_processor"](command) == command


@pytest.fixture
def source():
    Path("value.h").write_text("enum { VALUE = 1 };")
    Path("kernel.c").write_text('#include "value.h"\nint value(void) { return VALUE; }')
    return Path("kernel.c")


@needs_compiler
def test_only_a_change_of_code_or_flags_compiles_again(source):
    first = build["compile_once"](["cc"], source, [])
    first.write_text("left alone")
    source.touch()
    assert build["compile_once"](["cc"], source, []).read_text() == "left alone"
    Path("value.h").write_text("enum { VALUE = 2 };")
    second = build["compile_once"](["cc"], source, [])
    third = build["compile_once"](["cc", "-O1"], source, [])
    assert len({first, second, third}) == 3
    assert list(third.parent.iterdir()) == [third]


@needs_compiler
def test_a_path_that_cannot_be_assembled_is_dropped_only_if_optional(source, capsys):
    source.write_text('void kernel(void) { __asm__("no_such_instruction"); }')
    assert build["compile_optional"](["cc"], source) is None
    (line,) = capsys.readouterr().err.splitlines()
    assert "without the kernel kernels" in line
    with pytest.raises(build["CompileError"], match="no_such_instruction"):
        build["compile_once"](["cc"], source, [])
